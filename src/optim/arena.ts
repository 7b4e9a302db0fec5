/** What the optimizer asks of a back end: memory, and loops over it that are generated from expressions. */
import type { Formula } from './expression.ts';

/** What a loop does at each index. Every expression reads the values from before any of the stores. */
export interface LoopBody<Context> {
  /** New values, by the index of their array. */
  readonly stores: ReadonlyMap<number, Formula<Context>>;
  /** The squares of expression i are summed, in float64, into `arena.totals[i]`. */
  readonly squares?: readonly Formula<Context>[];
  /** A cheaper body with the same result, for ranges in which array `zeroArray` is all zeros. */
  readonly shortcut?: { readonly zeroArray: number; readonly body: LoopBody<Context> };
}

/** Takes the context from which scalars are computed, and then the kernel's counts and addresses. */
export type UpdateKernel<Context> = (context: Context, values: readonly number[]) => void;

/** Gradient sums for some rows of a table, packed together to stay in cache. */
export interface RowSums {
  /** How many rows have a sum. */
  readonly count: number;
  readonly rows: number;
  readonly width: number;
  readonly sums: Float32Array;
  /** The table row of each sum. */
  readonly rowOfSum: Int32Array;
  /** For each table row, the index of its sum, or -1. */
  readonly sumOfRow: Int32Array;
}

export interface RowsToAdd {
  readonly ids: Int32Array;
  /** One row for each id. The array need not be in the arena. */
  readonly values: Float32Array;
  /** The id of the table's first row. Ids outside the table are skipped. */
  readonly firstRow: number;
  /** Sums from this index on are new, and start at zero. */
  readonly firstNewSum: number;
}

/** A value's result never depends on the length of its array, on its alignment, or on where a slice was cut. */
export interface Arena {
  /** Where a kernel adds up its sums of squares. */
  readonly totals: Float64Array;
  /** Whether kernels treat subnormal numbers as zero, so that decaying state cannot slow them down. */
  readonly flushesSubnormals: boolean;
  /** A zeroed array on a 64-byte boundary, valid for as long as the arena. */
  floats(count: number): Float32Array<ArrayBuffer>;
  int32s(count: number): Int32Array<ArrayBuffer>;
  uint16s(count: number): Uint16Array<ArrayBuffer>;
  /** Where a kernel finds `view`. */
  addressOf(view: ArrayBufferView): number;

  /** The kernel takes `(count, ...addresses)`, and runs `body` over the first `count` values of each array. */
  denseKernel<Context>(arrays: number, body: LoopBody<Context>): UpdateKernel<Context>;
  /**
   * The kernel takes `(count, index, width, ...tables, packed)`, and visits `count` packed rows of `width` floats,
   * which are the body's last array. `index` maps each packed row to a table row, without duplicates.
   */
  listedRowsKernel<Context>(tables: number, body: LoopBody<Context>): UpdateKernel<Context>;
  /**
   * Like `listedRowsKernel`, but visits all `count` table rows. `index` maps each to a packed row, or to -1 for a row
   * that runs `idle` instead of `body`.
   */
  everyRowKernel<Context>(tables: number, body: LoopBody<Context>, idle: LoopBody<Context>): UpdateKernel<Context>;
  /** Adds rows to their sums, in order. */
  rowAdder(target: RowSums): (rows: RowsToAdd) => void;
  /** Rounds to nearest, ties to even. */
  toBfloat16(target: Uint16Array, source: Float32Array): void;
  fromBfloat16(target: Float32Array, source: Uint16Array): void;
}
