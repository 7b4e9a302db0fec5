/** Finds the median, spread and bin edges of each column of numbers or dates, in a sample of the rows. */
import type { XShards } from '../../xshards.ts';
import { measurementsOf, standardise } from '../columns/measurements.ts';
import { type ColumnSource, tabulate } from '../columns/source.ts';
import { ValueFaults } from '../faults.ts';
import { labelSplits, type SparseLabels } from '../statistics/label-splits.ts';
import type { Moments } from '../statistics/moments.ts';
import { distance, floorIndex } from './bins.ts';
import { encodeClasses } from './encode.ts';
import type { Profile } from './fit-profiles.ts';
import { type Formatted, labelOf, withFormats } from './reading.ts';
import { drawSample } from './sample.ts';
import type { Bins, Feature, Label, TabularState } from './state.ts';

interface BinOptions {
  /** The most equal-frequency bins for a column. Default 24. */
  readonly count?: number;
  /** Adds edges where the label changes sharply. Default true. */
  readonly followLabel?: boolean;
}

const [MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS] = [1000, 100_000];
const SAMPLE_VALUES = 5_000_000;

/** Returns the state's features, with bins added to numbers and dates. */
export async function fitBins(
  data: XShards,
  state: TabularState,
  profiles: readonly Profile[],
  { count = 24, followLabel = true }: BinOptions,
): Promise<Feature[]> {
  const measured = withFormats(state, state.features).filter((feature) => 'mean' in feature);
  if (measured.length === 0) return state.features;
  const label = labelOf(state);
  const rows = Math.max(MIN_SAMPLE_ROWS, Math.min(MAX_SAMPLE_ROWS, SAMPLE_VALUES / measured.length));
  const chances = Array(label.task === 'regression' ? 1 : label.classes.length).fill(rows / data.lineage.rows);
  const sample = await drawSample(data, measured, label, chances);

  // Discarded: the fit has already validated these values.
  const faults = new ValueFaults();
  const labels = followLabel ? labelsOf(sample, label, faults) : undefined;
  const ranges = new Map(profiles.map(({ column, moments }) => [column, moments]));
  const bins = new Map(
    measured.map(({ column, format }) => [
      column,
      binsOf(measurementsOf(sample, column, faults, format), ranges.get(column) as Moments, count, labels),
    ]),
  );
  return state.features.map((feature) =>
    'mean' in feature ? { ...feature, bins: bins.get(feature.column) } : feature,
  );
}

function labelsOf(sample: ColumnSource, label: Formatted<Label>, faults: ValueFaults): SparseLabels {
  const { rows } = sample;
  if (label.task === 'classification') {
    const indices = encodeClasses(sample, label, faults);
    return { width: label.classes.length, indices, values: new Float64Array(rows).fill(1) };
  }
  const quantities = measurementsOf(sample, label.column, faults, label.format);
  const values = tabulate(rows, (row) => standardise(quantities[row], label.mean, label.deviation));
  return { width: 1, indices: new Int32Array(rows), values };
}

/** `whole` describes all the rows, since the sample in `values` may miss the extremes. */
function binsOf(values: ArrayLike<number>, whole: Moments, count: number, labels: SparseLabels | undefined): Bins {
  if (whole.count === 0) return { median: 0, spread: 0, edges: [] };
  // Adding 0 turns -0, which JSON cannot hold, into 0.
  const [min, max] = [whole.min + 0, whole.max + 0];
  const all = tabulate(values.length, (row) => values[row] + 0).sort();
  const sorted = all.subarray(0, all.findLastIndex((value) => !Number.isNaN(value)) + 1);
  const quantile = (part: number, parts: number): number =>
    sorted[Math.round((part * (sorted.length - 1)) / parts)] ?? min;
  const inner = Array.from({ length: count - 1 }, (_, index) => quantile(index + 1, count));
  const splits = labels ? labelSplits(sorted, inOrderOf(sorted, values, labels)) : [];
  const edges = new Set([min, max, ...inner, ...splits.flatMap((at) => [sorted[at - 1], sorted[at]])]);
  return {
    median: quantile(1, 2),
    spread: distance(quantile(1, 4), quantile(3, 4)) || distance(min, max) / 2,
    edges: [...edges].sort((a, b) => a - b),
  };
}

/** Orders the labels by their rows' values, skipping missing values. Much faster than a sort with a comparator. */
function inOrderOf(sorted: Float64Array, values: ArrayLike<number>, labels: SparseLabels): SparseLabels {
  const ordered = { ...labels, indices: new Int32Array(sorted.length), values: new Float64Array(sorted.length) };
  const taken = new Int32Array(sorted.length);
  for (let row = 0; row < values.length; row++) {
    if (Number.isNaN(values[row])) continue;
    const last = floorIndex(sorted, values[row]);
    const to = last - taken[last]++;
    ordered.indices[to] = labels.indices[row];
    ordered.values[to] = labels.values[row];
  }
  return ordered;
}
