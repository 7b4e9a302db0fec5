/** What the optimizer asks of a back end: memory, and loops over it that are generated from expressions. */
import type { Formula } from './expression.ts';

/** What a loop does at each index. Every expression sees the values from before any of the stores. */
export interface LoopBody<Context> {
  /** New values, by the index of their array. */
  readonly stores: ReadonlyMap<number, Formula<Context>>;
  /** The squares of each of these are added, in float64, to the same place in `arena.totals`. */
  readonly squares?: readonly Formula<Context>[];
  /** A cheaper way to the same result, for stretches in which one array is all zeros. */
  readonly shortcut?: { readonly zeroArray: number; readonly body: LoopBody<Context> };
}

/** Takes the context of the scalars, then counts and addresses. */
export type UpdateKernel<Context> = (context: Context, values: readonly number[]) => void;

/** A sum for some rows of a table, packed to stay in cache. */
export interface RowSums {
  /** How many rows have a sum. */
  readonly count: number;
  readonly rows: number;
  readonly width: number;
  readonly sums: Float32Array;
  /** The table row of each sum. */
  readonly rowOfSum: Int32Array;
  /** The sum of each table row, or -1. */
  readonly sumOfRow: Int32Array;
}

export interface RowsToAdd {
  readonly ids: Int32Array;
  /** One row for each id, in any memory. */
  readonly values: Float32Array;
  /** The id of the table's first row. Ids outside the table are passed over. */
  readonly firstRow: number;
  /** The sums from this one on start at zero. */
  readonly firstNewSum: number;
}

/** A value's result never depends on the length of its array, on its alignment, or on where a slice was cut. */
export interface Arena {
  /** Where a kernel adds up its sums of squares. */
  readonly totals: Float64Array;
  /** Whether kernels take subnormal numbers as zero, so that decaying state cannot slow them down. */
  readonly flushesSubnormals: boolean;
  /** A zeroed array on a 64-byte boundary, valid for as long as the arena. */
  floats(count: number): Float32Array<ArrayBuffer>;
  int32s(count: number): Int32Array<ArrayBuffer>;
  uint16s(count: number): Uint16Array<ArrayBuffer>;
  /** Where a kernel finds `view`. */
  addressOf(view: ArrayBufferView): number;

  /** `(count, ...addresses)`: runs `body` along so many whole arrays. */
  denseKernel<Context>(arrays: number, body: LoopBody<Context>): UpdateKernel<Context>;
  /**
   * `(count, index, width, ...tables, packed)`: visits `count` packed rows of `width` floats, which are the body's last
   * array. `index` gives the row that each has in the tables, and names none twice.
   */
  listedRowsKernel<Context>(tables: number, body: LoopBody<Context>): UpdateKernel<Context>;
  /** Likewise, but visits all `count` table rows. `index` gives the packed row of each, or -1 for one that gets `idle`. */
  everyRowKernel<Context>(tables: number, body: LoopBody<Context>, idle: LoopBody<Context>): UpdateKernel<Context>;
  /** Adds rows to their sums, in order. */
  rowAdder(target: RowSums): (rows: RowsToAdd) => void;
  /** Rounds to nearest, ties to even. */
  toBfloat16(target: Uint16Array, source: Float32Array): void;
  fromBfloat16(target: Float32Array, source: Uint16Array): void;
}
