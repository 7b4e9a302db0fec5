/** One record as the columns that encoding reads: a table of one row, without Arrow. */
import { type KeyType, parseKey } from '../../shards/features/columns/key-values.ts';
import type { ColumnKind } from '../../shards/features/columns/kind-names.ts';
import {
  type Categories,
  type ColumnSource,
  type DerivedColumn,
  MISSING,
  wrongLength,
} from '../../shards/features/columns/source.ts';
import { quote, type ValueFaults } from '../../shards/features/faults.ts';

export const MAX_RECORD_NESTING = 32;

/** An invalid record. No other error from a predictor is caused by the caller's input. */
export class RecordError extends TypeError {
  override readonly name = 'RecordError';
}

/** A date is stored as milliseconds, and a list is flattened. */
export type Cell =
  | { readonly kind: 'empty' | 'other'; readonly value?: undefined }
  | { readonly kind: 'number' | 'boolean' | 'date' | 'text'; readonly value: number | bigint | boolean | string }
  | { readonly kind: 'list'; readonly value: ArrayLike<number> };

const EMPTY: Cell = { kind: 'empty' };
const OTHER: Cell = { kind: 'other' };

export function cellOf(value: unknown): Cell {
  if (value === null || value === undefined) return EMPTY;
  if (typeof value === 'number' || typeof value === 'bigint') return { kind: 'number', value };
  if (typeof value === 'boolean') return { kind: 'boolean', value };
  // Match training, where data is UTF-8 and a lone surrogate becomes U+FFFD.
  if (typeof value === 'string') return { kind: 'text', value: value.replace(/\p{Cs}/gu, '\uFFFD') };
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? OTHER : { kind: 'date', value: value.getTime() };
  // Not copied, because id validation needs to know that the list was float32.
  if (value instanceof Float32Array) return { kind: 'list', value };
  const leaves: number[] = [];
  return flatten(value, leaves, 1) ? { kind: 'list', value: leaves } : OTHER;
}

/** False for anything but lists of numbers, booleans and nulls. */
function flatten(list: unknown, leaves: number[], depth: number): boolean {
  const isList = Array.isArray(list) || (ArrayBuffer.isView(list) && Symbol.iterator in list);
  if (!isList || depth > MAX_RECORD_NESTING) return false;
  for (const item of list as Iterable<unknown>) {
    if (typeof item === 'number' || typeof item === 'boolean' || typeof item === 'bigint') leaves.push(Number(item));
    else if (item === null || item === undefined) leaves.push(Number.NaN);
    else if (!flatten(item, leaves, depth + 1)) return false;
  }
  return true;
}

const KEY_TYPES: Readonly<Record<string, KeyType>> = { number: 'Float64', bigint: 'Int64', boolean: 'Bool' };

export class RecordSource implements ColumnSource {
  readonly rows = 1;
  readonly #cells: Map<string, Cell>;

  constructor(cells: Map<string, Cell>) {
    this.#cells = cells;
  }

  add(made: DerivedColumn): void {
    if ('keys' in made) this.#cells.set(made.column, cellOf(parseKey(made.keys[made.codes[0]], made.type)));
    else if (made.width === undefined) this.#cells.set(made.column, cellOf(made.numbers[0]));
    else this.#cells.set(made.column, { kind: 'list', value: made.numbers });
  }

  kind(column: string): ColumnKind {
    return this.#cell(column).kind;
  }

  keyType(column: string): KeyType {
    return KEY_TYPES[typeof this.#cell(column).value] ?? 'Utf8';
  }

  categories(column: string): Categories {
    const { kind, value } = this.#cell(column);
    if (value === undefined || Number.isNaN(value)) return { kind, codes: Int32Array.of(MISSING), keys: [] };
    if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
      throw new RecordError(
        `Column ${quote(column)} holds ${value}, a number above 2^53 that may have been rounded to another id. Give it as text.`,
      );
    }
    return { kind, codes: Int32Array.of(0), keys: [String(value)] };
  }

  numbers(column: string): ArrayLike<number> {
    const cell = this.#cell(column);
    return cell.kind === 'list' ? cell.value : [Number(cell.value)];
  }

  flatNumbers(column: string, width: number, subject: string, faults: ValueFaults): ArrayLike<number> {
    const numbers = this.numbers(column);
    if (numbers.length === width) return numbers;
    faults.add(wrongLength(subject, width, numbers.length));
    return [];
  }

  #cell(column: string): Cell {
    return this.#cells.get(column) ?? EMPTY;
  }
}
