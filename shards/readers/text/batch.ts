/**
 * The text that is being parsed, and its fields. A batch is split and converted synchronously, so one set of arrays
 * serves the whole process. That is for speed: V8 checks an array's type, size and address on every iteration of a
 * loop, unless the array is a module constant. An import does not count as one, so each module copies `batch` to a
 * constant of its own, and each function destructures that before its loops.
 */
import { MAX_LINE_BYTES, ROW_TOO_LONG } from './position.ts';

export const MAX_BATCH_BYTES = 4 * MAX_LINE_BYTES;
export const MAX_BATCH_ROWS = 2 ** 13;
const MAX_BATCH_FIELDS = 2 ** 20;

// Pages that are never written to take no memory. Loops that read four bytes at a time may overshoot the text.
const bytes = Buffer.allocUnsafeSlow(MAX_BATCH_BYTES + 8);

export const batch = {
  bytes,
  words: new DataView(bytes.buffer),
  /** By field: where its text is, without quotes. A null has length -1, and "" has 0. */
  starts: new Int32Array(MAX_BATCH_FIELDS),
  lengths: new Int32Array(MAX_BATCH_FIELDS),
  /** By row: the result of the last scan. A field that the scan skipped has the form `word`. */
  forms: new Uint8Array(MAX_BATCH_ROWS),
  numbers: new Float64Array(MAX_BATCH_ROWS),
};

/** Locates a column's fields in the batch. Row r's field has the index first + r × step. */
export interface Fields {
  readonly first: number;
  readonly step: number;
}

export function loadText(text: Uint8Array): void {
  if (text.length > MAX_BATCH_BYTES + 1) throw new RangeError(ROW_TOO_LONG);
  bytes.set(text);
}

/** For a format that has split its fields elsewhere. */
export function loadColumn(column: { bytes: Uint8Array; starts: Int32Array; lengths: Int32Array }): Fields {
  loadText(column.bytes);
  batch.starts.set(column.starts);
  batch.lengths.set(column.lengths);
  return { first: 0, step: 1 };
}
