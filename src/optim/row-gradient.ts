import type { Arena, RowSums, RowsToAdd } from './arena.ts';

/** WebAssembly takes rows from any memory into its arena in pieces, which stay in the first-level cache. */
export const STAGED_FLOATS = 4096;

/** The floats in a row of a table of this shape. */
export const rowWidth = (shape: readonly number[]): number => shape.slice(1).reduce((a, b) => a * b, 1);

/** The gradient of an embedding table in one step: a sum for each row that the batch used. */
export class RowGradient implements RowSums {
  count = 0;
  readonly rows: number;
  readonly width: number;
  readonly sums: Float32Array;
  readonly rowOfSum: Int32Array;
  readonly sumOfRow: Int32Array;
  readonly #addRows: (rows: RowsToAdd) => void;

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
    this.#addRows = arena.rowAdder(this);
  }

  /** Adds one row for each id, in order. Ids outside the rows held here, which start at `firstRow`, are passed over. */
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
