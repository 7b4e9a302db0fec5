import type { Arena, RowSums, RowsToAdd } from './arena.ts';

/** The WebAssembly arena copies outside rows in chunks of this size, which fit in the L1 cache. */
export const STAGED_FLOATS = 4096;

const rowWidth = (shape: readonly number[]): number => shape.slice(1).reduce((a, b) => a * b, 1);

/** The gradient of an embedding table in one step: a sum for each row that the batch used. */
export class RowGradient implements RowSums {
  count = 0;
  readonly rows: number;
  readonly width: number;
  readonly sums: Float32Array;
  readonly rowOfSum: Int32Array;
  readonly sumOfRow: Int32Array;
  readonly #addRows: (rows: RowsToAdd) => void;

  /** An upper bound on the arena space that an instance needs. A step touches only the part for the rows it uses. */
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
    this.#addRows = arena.rowAdder(this);
  }

  /** Adds one row for each id, in order. Skips ids outside this slice of the table, which starts at `firstRow`. */
  add(ids: Int32Array, values: Float32Array, firstRow: number): void {
    const { rows, rowOfSum, sumOfRow, count: firstNewSum } = this;
    let count = firstNewSum;
    for (let index = 0; index < ids.length; index++) {
      const row = ids[index] - firstRow;
      if (row < 0 || row >= rows || sumOfRow[row] >= 0) continue;
      rowOfSum[count] = row;
      sumOfRow[row] = count++;
    }
    this.count = count;
    this.#addRows({ ids, values, firstRow, firstNewSum });
  }

  clear(): void {
    for (let index = 0; index < this.count; index++) this.sumOfRow[this.rowOfSum[index]] = -1;
    this.count = 0;
  }
}
