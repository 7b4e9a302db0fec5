import type { ValueFaults } from '../faults.ts';

/** What a step receives apart from its partition and its fitted state. */
export interface PartitionContext {
  readonly faults: ValueFaults;
  /** How many rows come before this partition. */
  readonly firstRow: number;
}

/** Arrow counts the values of a list column in 32 bits. */
const MAX_VALUES = 2 ** 31 - 1;

/** The array length for `rows` lists of `width` values. Throws if Arrow cannot hold that many. */
export function checkedLength(rows: number, width: number, column: string): number {
  if (rows * width <= MAX_VALUES) return rows * width;
  throw new RangeError(
    `Column "${column}" would hold ${rows} rows of ${width} values in one partition, past the limit of ${MAX_VALUES} values. ` +
      'Repartition the data into more partitions, or make the rows narrower.',
  );
}
