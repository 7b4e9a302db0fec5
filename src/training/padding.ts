/**
 * The loss of a masked sequence is the mean over the real (unpadded) time steps of the whole batch, as in Keras. Every
 * executor knows each row's number of real steps, so it gets a batch's total from the schedule, without its peers.
 */
import type { RealSteps } from '../../shards/feed/census.ts';
import type { RecordLayout } from '../../shards/feed/layout.ts';
import type { TensorData } from '../plan/signature.ts';

/** For each partition, the prefix sums of its rows' real steps in the epoch's order, from 0 to the total. */
export function runningTotals(
  steps: RealSteps,
  orderOf?: (partition: number) => Uint32Array | undefined,
): Float64Array[] {
  return steps.map((counts, partition) => {
    const order = orderOf?.(partition);
    const totals = new Float64Array(counts.length + 1);
    for (let place = 0; place < counts.length; place++) {
      totals[place + 1] = totals[place] + counts[order ? order[place] : place];
    }
    return totals;
  });
}

/** The mean number of real steps in the rows from `from` to `to` of each partition. */
export function meanSteps(totals: readonly Float64Array[], from: ArrayLike<number>, to: ArrayLike<number>): number {
  let [steps, rows] = [0, 0];
  for (const [partition, before] of totals.entries()) {
    steps += before[to[partition]] - before[from[partition]];
    rows += to[partition] - from[partition];
  }
  return steps / rows;
}

/** Scales the ones in each mask, so that a mean over rows equals the mean over real steps. */
export function weighSteps(
  layout: RecordLayout,
  labels: readonly TensorData[],
  rows: number,
  means: readonly number[],
): void {
  for (let mask = 0; mask < means.length; mask++) {
    const label = layout.labels.length - means.length + mask;
    const weights = labels[label];
    const end = rows * layout.labels[label].width;
    for (let step = 0; step < end; step++) if (weights[step] !== 0) weights[step] = 1 / means[mask];
  }
}
