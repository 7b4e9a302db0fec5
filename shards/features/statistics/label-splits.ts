/** Grows a regression tree on one column, best split first, to find where the label changes sharply. */

/** Each row's label is a vector with one non-zero entry: 1 at its class, or the standardised regression target. */
export interface SparseLabels {
  readonly width: number;
  readonly indices: Int32Array;
  readonly values: Float64Array;
}

interface Split {
  readonly start: number;
  /** The first row on the right. */
  readonly at: number;
  readonly end: number;
  readonly gain: number;
}

const MAX_SPLITS = 16;
const MIN_LEAF_ROWS = 4;
/** In units of the label's variance. Noise gains about 1 at a given split, and seldom this much even at the best. */
const MIN_GAIN = 12;
/** Below this, the variance of a standardised label is rounding error. */
const MIN_VARIANCE = 1e-12;

/** For each split, the first row on its right. `labels` are in the order of `sorted`. */
export function labelSplits(sorted: Float64Array, labels: SparseLabels): number[] {
  const rows = sorted.length;
  const squares = labels.values.reduce((total, value) => total + value * value, 0);
  const variance = (squares - squaredLength(sumOf(labels, 0, rows)) / rows) / rows;
  if (!(variance > MIN_VARIANCE)) return [];
  const splits: number[] = [];
  const leaves = [bestSplit(sorted, labels, 0, rows)];
  while (splits.length < MAX_SPLITS) {
    const { start, at, end, gain } = leaves.sort((a, b) => b.gain - a.gain).shift() as Split;
    if (gain < MIN_GAIN * variance) break;
    splits.push(at);
    leaves.push(bestSplit(sorted, labels, start, at), bestSplit(sorted, labels, at, end));
  }
  return splits;
}

/** Moving a row changes one entry of each side's sum, so the scan's cost does not depend on the number of classes. */
function bestSplit(sorted: Float64Array, labels: SparseLabels, start: number, end: number): Split {
  const { width, indices, values } = labels;
  const [left, right] = [new Float64Array(width), sumOf(labels, start, end)];
  let [leftSquared, rightSquared] = [0, squaredLength(right)];
  const unsplit = rightSquared / (end - start);
  let [bestAt, bestGain] = [start, 0];
  for (let at = start + 1; at <= end - MIN_LEAF_ROWS; at++) {
    const index = indices[at - 1];
    const value = values[at - 1];
    leftSquared += value * (value + 2 * left[index]);
    rightSquared += value * (value - 2 * right[index]);
    left[index] += value;
    right[index] -= value;
    if (at - start < MIN_LEAF_ROWS || sorted[at - 1] === sorted[at]) continue;
    const gain = leftSquared / (at - start) + rightSquared / (end - at) - unsplit;
    if (gain > bestGain) [bestAt, bestGain] = [at, gain];
  }
  return { start, at: bestAt, end, gain: bestGain };
}

function sumOf({ width, indices, values }: SparseLabels, start: number, end: number): Float64Array {
  const sum = new Float64Array(width);
  for (let row = start; row < end; row++) sum[indices[row]] += values[row];
  return sum;
}

function squaredLength(vector: Float64Array): number {
  return vector.reduce((total, entry) => total + entry * entry, 0);
}
