/** Rejects a partition that would run its executor out of memory, before the memory is allocated. */

import { type Limits, processLimits } from '../../src/cluster/limits.ts';
import { memoryForData } from '../../src/cluster/resources.ts';
import { byteSize, withCommas } from '../../src/wording/numbers.ts';

export interface MemoryLimit {
  readonly bytes: number;
  /** Where the figure comes from, for the message. */
  readonly origin: string;
}

let known: Limits | undefined;

function limits(): Limits {
  known ??= processLimits();
  return known;
}

/**
 * The hard limit, unlike the executor's budget, which a partition in use may exceed. A partition exists twice while it
 * is assembled or sent, so it can take at most half of the memory that this process may use.
 */
function processMemoryLimit(): MemoryLimit {
  return { bytes: memoryForData(limits().memoryBytes), origin: "half of its machine's or container's memory" };
}

/** A join that multiplies rows tends to do so on all of a machine's executors at once, so each has only its share. */
export function ownMemoryLimit(self: { readonly threads: number; readonly memoryBytes: number }): MemoryLimit {
  const share = memoryForData(limits().memoryShare(self.threads));
  return self.memoryBytes > share
    ? { bytes: self.memoryBytes, origin: 'its `memory`' }
    : { bytes: share, origin: "half of its share of the machine's memory" };
}

/** `what` is the subject of the error message, and `advice` is the fix. */
export function checkMemory(bytes: number, what: string, advice: string, room = processMemoryLimit()): void {
  if (bytes <= room.bytes) return;
  throw new RangeError(
    `${what} would need at least ${byteSize(bytes)}, and this executor has room for ${byteSize(room.bytes)} in one ` +
      `partition, which is ${room.origin}. ${advice}`,
  );
}

/** For a new column with `width` values in each row, which can be far larger than the columns it is made from. */
export function checkColumnMemory(column: string, rows: number, width: number, valueBytes: number): void {
  checkMemory(
    rows * width * valueBytes,
    `Column "${column}", with ${withCommas(rows)} rows of ${withCommas(width)} values in this partition,`,
    'Repartition the data into more partitions, or make the rows narrower.',
  );
}
