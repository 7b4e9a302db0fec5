import { partitionsOf } from '../../shards/core/placement.ts';
import type { RealSteps } from '../../shards/feed/census.ts';
import type { FeedHandle, RowCursor, RowTargets } from '../../shards/feed/contract.ts';
import { openCursor } from '../../shards/feed/cursor.ts';
import type { TaskContext } from '../cluster/contract.ts';
import type { TensorData } from '../plan/signature.ts';
import { meanSteps, runningTotals, weighSteps } from './padding.ts';
import { Interleaving, shuffledOrder } from './schedule.ts';

export interface BatchSource {
  readonly feed: FeedHandle;
  readonly sizes: readonly number[];
  readonly seed: number;
  readonly shuffle: boolean;
  /** For each mask. */
  readonly realSteps?: readonly RealSteps[];
}

/** Reads one executor's share of each global batch from the partitions that it holds. */
export class BatchReader {
  readonly #source: BatchSource;
  readonly #interleaving: Interleaving;
  readonly #partitions: readonly number[];
  readonly #cursors: RowCursor[] = [];
  #epoch: number | undefined;
  /** For each partition: the next row to read, the end of the batch's rows, and the next row's index in the batch. */
  readonly #next: Float64Array;
  readonly #end: Float64Array;
  readonly #position: Float64Array;
  /** For each mask: the running totals of real steps in this epoch, and their mean in the selected batch's rows. */
  #stepTotals: Float64Array[][] = [];
  readonly #meanSteps: number[] = [];

  constructor(source: BatchSource, rank: number, executors: number) {
    const { sizes } = source;
    this.#source = source;
    this.#interleaving = new Interleaving(sizes);
    this.#partitions = partitionsOf(rank, executors, sizes.length).filter((partition) => sizes[partition] > 0);

    this.#next = new Float64Array(sizes.length);
    this.#end = new Float64Array(sizes.length);
    this.#position = new Float64Array(sizes.length);
  }

  /** Rows in one epoch, on all executors. */
  get rows(): number {
    return this.#interleaving.rows;
  }

  /** An upper bound on this executor's rows in any batch of this size. */
  maxLocalRows(batchSize: number): number {
    return this.#interleaving.maxRowsFrom(this.#partitions, batchSize);
  }

  async enter(context: TaskContext, epoch: number): Promise<void> {
    if (epoch === this.#epoch) return;
    this.close();
    const { feed, sizes, seed, shuffle, realSteps = [] } = this.#source;
    const orderOf = (partition: number): Uint32Array | undefined =>
      shuffle ? shuffledOrder(sizes[partition], seed, epoch, partition) : undefined;
    this.#stepTotals = realSteps.map((steps) => runningTotals(steps, orderOf));
    for (const partition of this.#partitions) {
      const order = orderOf(partition);
      this.#cursors.push(await openCursor(context, feed, partition, { order, augment: { seed, epoch } }));
    }
    this.#epoch = epoch;
  }

  /** Selects rows `from` to `to` of the epoch's sequence as the batch, and returns how many are on this executor. */
  select(from: number, to: number): number {
    const next = this.#interleaving.countsBefore(from, this.#next);
    const end = this.#interleaving.countsBefore(to, this.#end);
    for (let mask = 0; mask < this.#stepTotals.length; mask++) {
      this.#meanSteps[mask] = meanSteps(this.#stepTotals[mask], next, end);
    }
    let position = 0;
    for (let partition = 0; partition < next.length; partition++) {
      this.#position[partition] = position;
      position += end[partition] - next[partition];
    }
    let rows = 0;
    for (const partition of this.#partitions) rows += end[partition] - next[partition];
    return rows;
  }

  /** Copies the selected batch's next `rows` local rows, and records each one's index in the global batch. */
  read(rows: number, targets: RowTargets, positions: Int32Array): void {
    let filled = 0;
    for (let index = 0; filled < rows; index++) {
      const partition = this.#partitions[index];
      const count = Math.min(rows - filled, this.#end[partition] - this.#next[partition]);
      if (count === 0) continue;
      this.#cursors[index].read(this.#next[partition], count, targets, filled);
      for (let row = 0; row < count; row++) positions[filled + row] = this.#position[partition] + row;
      this.#next[partition] += count;
      this.#position[partition] += count;
      filled += count;
    }
  }

  /** To be called on rows of the selected batch, once they have been copied. */
  weighSteps(labels: readonly TensorData[], rows: number): void {
    weighSteps(this.#source.feed.layout, labels, rows, this.#meanSteps);
  }

  close(): void {
    for (const cursor of this.#cursors.splice(0)) cursor.close();
    this.#epoch = undefined;
  }
}
