/** Refuses a partition that would take its executor down, while the size is still only a number. */

import { type Limits, processLimits } from '../../src/cluster/limits.ts';
import { memoryForData } from '../../src/cluster/resources.ts';
import { byteSize, withCommas } from '../../src/wording/numbers.ts';

export interface Room {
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
 * Not the executor's budget, which a partition in use may pass. A partition exists twice while it is put together or
 * sent, so one past half of all the memory that this process may use cannot be worked on.
 */
function wholeRoom(): Room {
  return { bytes: memoryForData(limits().memoryBytes), origin: "half of its machine's or container's memory" };
}

/** A join that multiplies rows tends to do so on all of a machine's executors at once, so each has only its share. */
export function ownRoom(self: { readonly threads: number; readonly memoryBytes: number }): Room {
  const share = memoryForData(limits().memoryShare(self.threads));
  return self.memoryBytes > share
    ? { bytes: self.memoryBytes, origin: 'its `memory`' }
    : { bytes: share, origin: "half of its share of the machine's memory" };
}

/** `what` starts the sentence, and `advice` is the way out. */
export function checkRoom(bytes: number, what: string, advice: string, room = wholeRoom()): void {
  if (bytes <= room.bytes) return;
  throw new RangeError(
    `${what} would need at least ${byteSize(bytes)}, and this executor has room for ${byteSize(room.bytes)} in one ` +
      `partition, which is ${room.origin}. ${advice}`,
  );
}

/** For a new column with `width` values in each row, which can be far larger than the columns it is made from. */
export function checkColumnRoom(column: string, rows: number, width: number, valueBytes: number): void {
  checkRoom(
    rows * width * valueBytes,
    `Column "${column}", with ${withCommas(rows)} rows of ${withCommas(width)} values in this partition,`,
    'Repartition the data into more partitions, or make the rows narrower.',
  );
}
