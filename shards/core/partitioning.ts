import { z } from 'zod';
import type { RowRange } from './contract.ts';

export const MAX_PARTITIONS = 10_000;
const TARGET_BYTES = 32 * 2 ** 20;
/** Training spreads whole partitions over executors, so even small data needs several. */
export const USUAL_MINIMUM = 8;
const MIN_ROWS = 8;

export const partitionsOption = z.int().min(1).max(MAX_PARTITIONS);

/** Depends on the data alone, so that results do not change with the cluster. */
export function defaultPartitions(rows: number, bytes: number): number {
  const bySize = Math.ceil(bytes / TARGET_BYTES / USUAL_MINIMUM) * USUAL_MINIMUM;
  const fewest = Math.min(USUAL_MINIMUM, Math.floor(rows / MIN_ROWS));
  const wanted = bytes > TARGET_BYTES ? bySize : fewest;
  return Math.max(1, Math.min(wanted, rows, MAX_PARTITIONS));
}

/** Contiguous ranges, of which the first `rows % count` have one row more. */
export function evenRanges(rows: number, count: number): RowRange[] {
  const startOf = (index: number): number => index * Math.floor(rows / count) + Math.min(index, rows % count);
  return Array.from({ length: count }, (_, index) => [startOf(index), startOf(index + 1)]);
}

/** The index of each partition's first row in the whole table, followed by the total. */
export function offsetsOf(sizes: readonly number[]): number[] {
  const offsets = [0];
  for (const [index, size] of sizes.entries()) offsets.push(offsets[index] + size);
  return offsets;
}

/** Maps a row range of the whole table to row ranges of its partitions. */
export function overlaps(offsets: readonly number[], [from, to]: RowRange): { partition: number; rows: RowRange }[] {
  const parts: { partition: number; rows: RowRange }[] = [];
  // A binary search for the first partition, since callers call this once for each partition that they build.
  let first = 0;
  for (let last = offsets.length - 1; last - first > 1; ) {
    const middle = (first + last) >> 1;
    if (offsets[middle] <= from) first = middle;
    else last = middle;
  }
  for (let partition = first; partition + 1 < offsets.length && offsets[partition] < to; partition++) {
    const start = Math.max(from, offsets[partition]) - offsets[partition];
    const end = Math.min(to, offsets[partition + 1]) - offsets[partition];
    if (start < end) parts.push({ partition, rows: [start, end] });
  }
  // An empty range still needs one input, for the schema.
  return parts.length > 0 ? parts : [{ partition: 0, rows: [0, 0] }];
}
