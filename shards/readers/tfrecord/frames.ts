/** A TFRecord is a 64-bit length, its checksum, that many bytes, and their checksum. */
import crc32c from 'crc-32/crc32c.js';
import type { Extent } from '../files/source.ts';
import { MAX_LINE_BYTES } from '../text/position.ts';

type Chunk = Pick<Extent, 'file' | 'start'>;

const HEADER = 12;
const TRAILER = 4;

/** `at` is relative to the start of the chunk. */
export function recordError({ file, start }: Chunk, at: number, problem: string): Error {
  return new Error(`readTfRecord: ${file.name}: the record at byte ${start + at} ${problem}`);
}

function matches(bytes: Buffer, from: number, to: number): boolean {
  const crc = crc32c.buf(bytes.subarray(from, to));
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0 === bytes.readUInt32LE(to);
}

/** Where the record at `at` ends, or -1 if the bytes end before it does. */
function frameEnd(bytes: Buffer, at: number, chunk: Chunk): number {
  if (at + HEADER > bytes.length) return -1;
  if (!matches(bytes, at, at + 8)) {
    throw recordError(
      chunk,
      at,
      'has a wrong checksum. The file is damaged, is not a TFRecord file, or is gzipped but not named .gz.',
    );
  }
  const length = Number(bytes.readBigUInt64LE(at));
  if (length > MAX_LINE_BYTES)
    throw recordError(chunk, at, `is longer than ${MAX_LINE_BYTES / 2 ** 20} MiB, which is the limit.`);
  const end = at + HEADER + length + TRAILER;
  return end <= bytes.length ? end : -1;
}

export function frameBoundary(bytes: Buffer, least: number, chunk: Chunk): number {
  let at = 0;
  while (at >= 0 && at < least) at = frameEnd(bytes, at, chunk);
  return at;
}

export function* framesIn(bytes: Buffer, chunk: Chunk): Generator<{ at: number; content: Buffer }> {
  for (let at = 0; at < bytes.length; ) {
    const end = frameEnd(bytes, at, chunk);
    if (end < 0) throw recordError(chunk, at, 'is cut short.');
    if (!matches(bytes, at + HEADER, end - TRAILER))
      throw recordError(chunk, at, 'has a wrong checksum, so the file is damaged.');
    yield { at, content: bytes.subarray(at + HEADER, end - TRAILER) };
    at = end;
  }
}
