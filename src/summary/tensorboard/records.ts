/** The TFRecord framing of an event file: length, its checksum, payload, its checksum. */
import { createRequire } from 'node:module';

// The package has no types for this entry point.
const crc32c: typeof import('crc-32') = createRequire(import.meta.url)('crc-32/crc32c');

const HEADER_BYTES = 12;
const FOOTER_BYTES = 4;

export function frameRecords(payloads: readonly Uint8Array[]): Buffer {
  const bytes = Buffer.alloc(payloads.reduce((sum, { length }) => sum + HEADER_BYTES + length + FOOTER_BYTES, 0));
  let offset = 0;
  for (const payload of payloads) {
    bytes.writeUInt32LE(payload.length, offset);
    bytes.writeUInt32LE(checksum(bytes.subarray(offset, offset + 8)), offset + 8);
    bytes.set(payload, offset + HEADER_BYTES);
    offset = bytes.writeUInt32LE(checksum(payload), offset + HEADER_BYTES + payload.length);
  }
  return bytes;
}

/** Stops at a damaged record, such as the last one of a process that was killed. */
export function* readRecords(bytes: Buffer): Generator<Uint8Array> {
  for (let offset = 0; offset + HEADER_BYTES <= bytes.length; ) {
    const end = offset + HEADER_BYTES + bytes.readUInt32LE(offset);
    if (end + FOOTER_BYTES > bytes.length) return;
    const payload = bytes.subarray(offset + HEADER_BYTES, end);
    if (checksum(payload) !== bytes.readUInt32LE(end)) return;
    yield payload;
    offset = end + FOOTER_BYTES;
  }
}

function checksum(bytes: Uint8Array): number {
  const crc = crc32c.buf(bytes);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}
