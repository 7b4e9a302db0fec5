/**
 * The text in hand and its fields. A batch is split and converted without a pause, so one set of arrays serves a whole
 * process. That is for speed: V8 checks an array's type, size and address at each step of a loop, unless the array is
 * a constant of the module. An import is none, so each module keeps `batch` in a constant of its own, and each
 * function takes its arrays out of that before its loops.
 */
import { MAX_LINE_BYTES, ROW_TOO_LONG } from './place.ts';

export const MOST_BATCH_BYTES = 4 * MAX_LINE_BYTES;
export const MOST_BATCH_ROWS = 2 ** 13;
const MOST_BATCH_FIELDS = 2 ** 20;

// Pages that are never written to take no memory. Loops that read four bytes at a time may overshoot the text.
const bytes = Buffer.allocUnsafeSlow(MOST_BATCH_BYTES + 8);

export const batch = {
  bytes,
  words: new DataView(bytes.buffer),
  /** By field: where its text is, without quotes. A null has length -1, and "" has 0. */
  starts: new Int32Array(MOST_BATCH_FIELDS),
  lengths: new Int32Array(MOST_BATCH_FIELDS),
  /** By row: what the last scan found. A field that it passed over has the shape `word`. */
  shapes: new Uint8Array(MOST_BATCH_ROWS),
  numbers: new Float64Array(MOST_BATCH_ROWS),
};

/** A column's fields in the batch. That of row r has the index first + r × step. */
export interface Fields {
  readonly first: number;
  readonly step: number;
}

export function loadText(text: Uint8Array): void {
  if (text.length > MOST_BATCH_BYTES + 1) throw new RangeError(ROW_TOO_LONG);
  bytes.set(text);
}

/** For a format that has split its fields elsewhere. */
export function loadColumn(column: { bytes: Uint8Array; starts: Int32Array; lengths: Int32Array }): Fields {
  loadText(column.bytes);
  batch.starts.set(column.starts);
  batch.lengths.set(column.lengths);
  return { first: 0, step: 1 };
}
