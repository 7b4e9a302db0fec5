/** The TFRecord framing of an event file: length, its checksum, payload, its checksum. */
import { createRequire } from 'node:module';

// The package has no types for this entry point.
const crc32c: typeof import('crc-32') = createRequire(import.meta.url)('crc-32/crc32c');

const HEADER_BYTES = 12;
const FOOTER_BYTES = 4;

/** One framed record, whose payload may be changed in place and copied out again. */
export class FramedRecord {
  readonly bytes: Uint8Array;
  readonly payload: Uint8Array;
  readonly #view: DataView;

  constructor(payload: Uint8Array) {
    this.bytes = new Uint8Array(HEADER_BYTES + payload.length + FOOTER_BYTES);
    this.payload = this.bytes.subarray(HEADER_BYTES, -FOOTER_BYTES);
    this.payload.set(payload);
    this.#view = new DataView(this.bytes.buffer);
    this.#view.setUint32(0, payload.length, true);
    this.#view.setUint32(8, checksum(this.bytes.subarray(0, 8)), true);
  }

  /** Updates the payload's checksum and returns the record's bytes. */
  sealed(): Uint8Array {
    this.#view.setUint32(HEADER_BYTES + this.payload.length, checksum(this.payload), true);
    return this.bytes;
  }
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
