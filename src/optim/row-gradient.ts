import type { Arena } from './arena.ts';
import { add, array } from './simd/expression.ts';
import type { Kernel } from './simd/loops.ts';
import { listedRowsKernel } from './simd/rows.ts';

// Rows come from any memory, and are copied into the arena in pieces that stay in the first-level cache.
const STAGED_FLOATS = 4096;

/** The floats in a row of a table of this shape. */
export const rowWidth = (shape: readonly number[]): number => shape.slice(1).reduce((a, b) => a * b, 1);

/** The gradient of an embedding table in one step: a sum for each row that the batch used, packed to stay in cache. */
export class RowGradient {
  /** How many rows have a sum. */
  count = 0;
  readonly rows: number;
  readonly width: number;
  readonly sums: Float32Array;
  /** The table row of each sum. */
  readonly rowOfSum: Int32Array;
  /** The sum of each table row, or -1. */
  readonly sumOfRow: Int32Array;
  readonly #staged: Float32Array;
  readonly #targets: Int32Array;
  readonly #addRows: Kernel<undefined>;

  /** An upper bound on the arena space of one, of which a step writes only as much as it has rows. */
  static floatsFor(length: number, shape: readonly number[]): number {
    const width = Math.max(1, rowWidth(shape));
    return length + 2 * Math.ceil(length / width) + 2 * Math.max(STAGED_FLOATS, width) + 80;
  }

  constructor(arena: Arena, length: number, shape: readonly number[]) {
    this.width = rowWidth(shape);
    this.rows = length === 0 ? 0 : length / this.width;
    if (!Number.isInteger(this.rows)) {
      throw new RangeError(`A slice of ${length} values cuts through a table's rows of ${this.width}.`);
    }
    this.sums = arena.floats(length);
    this.rowOfSum = arena.int32s(this.rows);
    this.sumOfRow = arena.int32s(this.rows).fill(-1);
    this.#targets = arena.int32s(Math.max(1, Math.floor(STAGED_FLOATS / Math.max(1, this.width))));
    this.#staged = arena.floats(this.#targets.length * this.width);
    this.#addRows = listedRowsKernel<undefined>(arena, 1, { stores: new Map([[0, add(array(0), array(1))]]) });
  }

  /** Adds one row for each id, in order. Ids outside the rows held here, which start at `firstRow`, are passed over. */
  add(ids: Int32Array, values: Float32Array, firstRow: number): void {
    const { rows, width, rowOfSum, sumOfRow } = this;
    const targets = this.#targets;
    const staged = this.#staged;
    for (let start = 0; start < ids.length; start += targets.length) {
      const count = Math.min(targets.length, ids.length - start);
      for (let index = 0; index < count; index++) {
        const row = ids[start + index] - firstRow;
        const held = row >= 0 && row < rows;
        if (held && sumOfRow[row] < 0) {
          rowOfSum[this.count] = row;
          sumOfRow[row] = this.count++;
        }
        targets[index] = held ? sumOfRow[row] : -1;
      }
      staged.set(values.subarray(start * width, (start + count) * width));
      this.#addRows(undefined, [count, targets.byteOffset, width, this.sums.byteOffset, staged.byteOffset]);
    }
  }

  clear(): void {
    for (let index = 0; index < this.count; index++) this.sumOfRow[this.rowOfSum[index]] = -1;
    this.sums.fill(0, 0, this.count * this.width);
    this.count = 0;
  }
}
