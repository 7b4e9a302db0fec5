/** Refuses a partition that would take its executor down, while the size is still only a number. */
import { processLimits } from '../../src/cluster/limits.ts';
import { memoryForData } from '../../src/cluster/resources.ts';

let limit: number | undefined;

/**
 * Not the executor's budget, which a partition in use may pass. A partition exists twice while it is put together or
 * sent, so one past half of all the memory that this process may use cannot be worked on.
 */
export function partitionLimit(): number {
  limit ??= memoryForData(processLimits().memoryBytes);
  return limit;
}

export const count = (amount: number): string => Math.round(amount).toLocaleString('en-US');

function size(bytes: number): string {
  return bytes < 2 ** 30 ? `${count(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}

/** `what` starts the sentence, and `advice` is the way out. */
export function checkRoom(bytes: number, what: string, advice: string): void {
  if (bytes <= partitionLimit()) return;
  throw new RangeError(
    `${what} would need at least ${size(bytes)}, and this executor has room for ${size(partitionLimit())} in one ` +
      `partition, which is half of its machine's or container's memory. ${advice}`,
  );
}

/** For a new column with `width` values in each row, which can be far larger than the columns it is made from. */
export function checkColumnRoom(column: string, rows: number, width: number, valueBytes: number): void {
  checkRoom(
    rows * width * valueBytes,
    `Column "${column}", with ${count(rows)} rows of ${count(width)} values in this partition,`,
    'Repartition the data into more partitions, or make the rows narrower.',
  );
}
