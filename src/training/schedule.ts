import { fmix32, GOLDEN_RATIO } from '../arithmetic/murmur.ts';

/**
 * The batch schedule: a pure function of seed, epoch and partition sizes, so batches never depend on the executors. An
 * epoch is one sequence of all rows, in which each partition is shuffled and the partitions are interleaved in
 * proportion to their size. A batch is a range of that sequence, with its rows listed partition by partition.
 *
 * Checkpoints store an offset into this sequence, so changing the sequence would break an exact resume.
 */
export class Interleaving {
  readonly rows: number;
  /** `#starts[p]` is the number of rows in the partitions before p. */
  readonly #starts: number[] = [0];

  constructor(sizes: readonly number[]) {
    for (const [partition, size] of sizes.entries()) this.#starts.push(this.#starts[partition] + size);
    this.rows = this.#starts[sizes.length];
  }

  /** How many of the sequence's first `place` rows come from each partition. No count falls as `place` grows. */
  countsBefore(place: number, counts: Float64Array = new Float64Array(this.#starts.length - 1)): Float64Array {
    if (counts.length > 0) this.#divide(place, 0, counts.length, counts);
    return counts;
  }

  /** An upper bound on the rows that these partitions contribute to any range of `length` rows. */
  maxRowsFrom(partitions: readonly number[], length: number): number {
    const starts = this.#starts;
    const boundOf = (partition: number): number => {
      // Each halving adds a rounding error of up to half a row, and inherits its share of the error above it.
      let [first, end, error] = [0, starts.length - 1, 0];
      while (end - first > 1) {
        const [middle, whole] = [(first + end) >>> 1, starts[end] - starts[first]];
        [first, end] = partition < middle ? [first, middle] : [middle, end];
        error = (error * (starts[end] - starts[first])) / whole + 0.5;
      }
      return (length * (starts[end] - starts[first])) / this.rows + 2 * error;
    };
    const held = partitions.filter((partition) => starts[partition + 1] > starts[partition]);
    const rows = held.reduce((total, partition) => total + starts[partition + 1] - starts[partition], 0);
    return Math.min(length, rows, Math.ceil(held.reduce((total, partition) => total + boundOf(partition), 0)));
  }

  // Shares that were rounded one by one would not add up to `count`. Recursive halving keeps the sum exact.
  #divide(count: number, first: number, end: number, counts: Float64Array): void {
    if (end - first === 1) {
      counts[first] = count;
      return;
    }
    const middle = (first + end) >>> 1;
    const starts = this.#starts;
    const left = roundedShare(count, starts[middle] - starts[first], starts[end] - starts[first]);
    this.#divide(left, first, middle, counts);
    this.#divide(count - left, middle, end, counts);
  }
}

function roundedShare(count: number, part: number, whole: number): number {
  if (count === 0) return 0;
  const doubled = 2 * count * part + whole;
  if (doubled <= Number.MAX_SAFE_INTEGER) return (doubled - (doubled % (2 * whole))) / (2 * whole);
  return Number((2n * BigInt(count) * BigInt(part) + BigInt(whole)) / (2n * BigInt(whole)));
}

/** The order in which an epoch visits the rows of one partition. */
export function shuffledOrder(rows: number, seed: number, epoch: number, partition: number): Uint32Array {
  const key = [seed / 2 ** 32, epoch, partition].reduce(
    (mixed, part) => scramble(mixed + (part >>> 0)),
    scramble(seed),
  );
  const order = new Uint32Array(rows);
  for (let row = 0; row < rows; row++) {
    const place = Math.floor((scramble(scramble(row) ^ key) / 2 ** 32) * (row + 1));
    order[row] = order[place];
    order[place] = row;
  }
  return order;
}

function scramble(value: number): number {
  return fmix32((value + GOLDEN_RATIO) | 0);
}
