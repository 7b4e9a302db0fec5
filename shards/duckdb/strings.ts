/**
 * DuckDB's `duckdb_string_t` is 16 bytes: a length, then up to 12 bytes in place, or a 4-byte prefix and a pointer.
 * A native call costs as much as copying a kilobyte, so strings cross in bulk rather than one by one.
 */
import duckdb from '@duckdb/node-bindings';
import { bitAt } from '../arrow/layout.ts';

const ENTRY = 16;
const INLINE = 12;
/** A gap shorter than a page lies within the pages of the strings on either side, so it is safe to read with them. */
const READABLE_GAP = 2048;

/** String i is `lengths[i]` bytes of `bytes` from `starts[i]`. A null has length -1. */
export interface StringSpans {
  readonly bytes: Buffer;
  readonly starts: Int32Array;
  readonly lengths: Int32Array;
}

export function validityOf(vector: duckdb.Vector, count: number): Uint8Array | null {
  return duckdb.vector_get_validity(vector, Math.ceil(count / 64) * 8);
}

export function readStrings(vector: duckdb.Vector, count: number): StringSpans {
  const entries = duckdb.vector_get_data(vector, count * ENTRY);
  const buffer = entries.buffer as ArrayBuffer;
  const words = new Uint32Array(buffer, entries.byteOffset, count * 4);
  const validity = validityOf(vector, count);
  const starts = new Int32Array(count);
  const lengths = new Int32Array(count);
  const parts = [entries];
  let size = entries.length;
  let run = { first: -1, from: 0, to: 0 };
  const closeRun = (): void => {
    if (run.first < 0) return;
    parts.push(duckdb.get_data_from_pointer(buffer, entries.byteOffset + run.first * ENTRY + 8, run.to - run.from));
    size += run.to - run.from;
  };
  for (let row = 0; row < count; row++) {
    const length = validity && !bitAt(validity, row) ? -1 : words[row * 4];
    lengths[row] = length;
    if (length <= INLINE) {
      starts[row] = row * ENTRY + 4;
      continue;
    }
    // The top byte of a pointer may hold a tag, and would not fit a double.
    const address = (words[row * 4 + 3] & 0xfffff) * 2 ** 32 + words[row * 4 + 2];
    if (run.first < 0 || address < run.from || address > run.to + READABLE_GAP) {
      closeRun();
      run = { first: row, from: address, to: address };
    }
    run.to = Math.max(run.to, address + length);
    starts[row] = size + (address - run.from);
  }
  closeRun();
  const whole = parts.length === 1 ? entries : concatBytes(parts);
  return { bytes: Buffer.from(whole.buffer, whole.byteOffset, whole.length), starts, lengths };
}

/** String i is `bytes` from `offsets[i]` to `offsets[i + 1]`, as in Arrow. */
export function writeStrings(vector: duckdb.Vector, bytes: Uint8Array, offsets: ArrayLike<number>): void {
  const count = offsets.length - 1;
  const base = offsets[0];
  const size = offsets[count] - base;
  let address = 0;
  if (size > INLINE) {
    // DuckDB copies all the bytes as one string, and the entries then point into that copy.
    duckdb.vector_assign_string_element_len(vector, 0, bytes.subarray(base, base + size));
    const entry = Buffer.from(duckdb.vector_get_data(vector, ENTRY));
    const validity = validityOf(vector, 1);
    if (entry.readUInt32LE(0) !== size || (validity && !bitAt(validity, 0))) {
      throw new TypeError('A text column holds bytes that are not UTF-8. Store them in a binary column.');
    }
    address = Number(entry.readBigUInt64LE(8));
  }
  const entries = new Uint8Array(count * ENTRY);
  const words = new Uint32Array(entries.buffer);
  for (let row = 0; row < count; row++) {
    const start = offsets[row];
    const length = offsets[row + 1] - start;
    words[row * 4] = length;
    const inPlace = length <= INLINE ? length : 4;
    for (let i = 0; i < inPlace; i++) entries[row * ENTRY + 4 + i] = bytes[start + i];
    if (length <= INLINE) continue;
    const pointer = address + (start - base);
    words[row * 4 + 2] = pointer % 2 ** 32;
    words[row * 4 + 3] = pointer / 2 ** 32;
  }
  duckdb.copy_data_to_vector(vector, 0, entries.buffer, 0, entries.length);
}

/** Unlike `Buffer.concat`, never a view of a shared pool, so the result is aligned for any typed array. */
export function concatBytes(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}
