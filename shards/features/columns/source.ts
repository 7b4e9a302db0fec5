/**
 * Encoding is written once, against a `ColumnSource`. On executors the source is a partition of Arrow columns, and in a
 * predictor it is one JSON record. Encoding code must therefore import neither Arrow nor any other package.
 */
import type { ValueFault, ValueFaults } from '../faults.ts';
import type { KeyType } from './key-values.ts';
import type { ColumnKind } from './kind-names.ts';

export const MISSING = -1;

/**
 * A dictionary-encoded column: each code indexes `keys`. A key is the value as a string, so the number 7 in one file
 * and the text "7" in another are the same category. Keys may be duplicated or unused.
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
  /** Row-major, `width` values per row. Rows of another length go to `faults`, and the result is then empty. */
  flatNumbers(column: string, width: number, subject: string, faults: ValueFaults): ArrayLike<number>;
  /** Throws if a new column would not fit in memory. Absent for a single record, which always fits. */
  checkRoom?(column: string, width: number, valueBytes: number): void;
}

/** An encoded column: either numbers (lists, if `width` is set) or `keys[code]` for each code. */
export type DerivedColumn = { readonly column: string } & (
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
