/**
 * Encoding is written once, against a `ColumnSource`. Executors give it a partition of Arrow columns, and a predictor
 * gives it one JSON record. So whatever encodes must import neither Arrow nor any other package.
 */
import type { Faults, ValueFault } from '../faults.ts';
import type { KeyType } from './key-values.ts';
import type { ColumnKind } from './kind-names.ts';

export const DAY_MS = 86_400_000;
export const MISSING = -1;

/**
 * A column as codes into a list of keys. A key is the value written as text, so the number 7 in one file and the text
 * "7" in another are one category. A key may be listed twice, or be used by no row.
 */
export interface Categories {
  /** `MISSING` for null and NaN. */
  readonly codes: Int32Array;
  readonly keys: readonly string[];
  readonly kind: ColumnKind;
}

export interface ColumnSource {
  readonly rows: number;
  kind(column: string): ColumnKind;
  keyType(column: string): KeyType;
  categories(column: string): Categories;
  /** NaN for a missing value, 0 and 1 for booleans, and milliseconds for dates. */
  numbers(column: string): ArrayLike<number>;
  /** Numbers or lists of them, `width` a row. When a row has another length, that is reported and the result is empty. */
  flatNumbers(column: string, width: number, subject: string, faults: Faults): ArrayLike<number>;
  /** Refuses a new column that would not fit in memory. One record always fits. */
  checkRoom?(column: string, width: number, valueBytes: number): void;
}

/** A column that encoding makes: numbers, in lists if there is a `width`, or `keys[code]` for each code. */
export type MadeColumn = { readonly column: string } & (
  | { readonly numbers: Float64Array | Int32Array | Uint8Array; readonly width?: number }
  | { readonly keys: readonly string[]; readonly codes: Uint32Array; readonly type: KeyType }
);

export function wrongLength(subject: string, width: number, length: number): ValueFault {
  return {
    subject,
    found: `{row} whose length is not ${width}`,
    example: `one of ${length} values`,
    fix: 'Pad or cut the lists to that length, or change the shape that the model takes.',
  };
}

export function tabulate(length: number, valueAt: (row: number) => number): Float64Array {
  const numbers = new Float64Array(length);
  for (let row = 0; row < length; row++) numbers[row] = valueAt(row);
  return numbers;
}
