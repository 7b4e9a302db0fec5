/** Detects label leakage in a small sample: columns that alone predict the label almost perfectly. */

import type { XShards } from '../../xshards.ts';
import { measurementsOf } from '../columns/measurements.ts';
import { ValueFaults } from '../faults.ts';
import { balancedAccuracy, centredRanks, explainedShare, type PredictingColumn } from '../statistics/predictability.ts';
import { encodeClasses, encodeIds } from './encode.ts';
import { labelOf, withFormats } from './reading.ts';
import { drawSample } from './sample.ts';
import type { Label, TabularState } from './state.ts';

const SAMPLE_ROWS = 2000;
/** With fewer rows, a column may fit the label by chance. */
const MIN_ROWS = 30;
const MIN_CLASS_ROWS = 5;
const MAX_SAMPLED_CLASSES = 50;
const LEAK_SCORE = 0.97;

export async function findLeaks(data: XShards, state: TabularState): Promise<string[]> {
  const label = labelOf(state);
  const features = withFormats(state, state.features).filter(({ kind }) => kind !== 'list' && kind !== 'text');
  const chances = chancesOf(label, data.lineage.rows);
  if (features.length === 0 || chances === undefined) return [];
  const sample = await drawSample(data, features, label, chances);
  if (sample.rows < MIN_ROWS) return [];

  // Discarded: the fit has already validated these values.
  const faults = new ValueFaults();
  const target =
    label.task === 'classification'
      ? encodeClasses(sample, label, faults)
      : centredRanks(measurementsOf(sample, label.column, faults, label.format));
  const predictorOf = (feature: (typeof features)[number]): PredictingColumn => {
    if ('vocabulary' in feature) return { values: encodeIds(sample, feature, faults), isOrdered: false };
    const values = Float64Array.from(measurementsOf(sample, feature.column, faults, feature.format));
    // Being missing may itself leak the label, so those rows form a group far from all others.
    return { values: values.map((value) => (Number.isNaN(value) ? Number.MAX_VALUE : value)), isOrdered: true };
  };
  const scoreOf = (predictor: PredictingColumn): number =>
    target instanceof Int32Array ? balancedAccuracy(predictor, target) : explainedShare(predictor, target);
  return features.filter((feature) => scoreOf(predictorOf(feature)) >= LEAK_SCORE).map(({ column }) => column);
}

/** Sampling probabilities that give each class an equal share, so that rare classes are represented. */
function chancesOf(label: Label, rows: number): number[] | undefined {
  if (label.task === 'regression') return [SAMPLE_ROWS / rows];
  const { counts } = label;
  const sampled = [...counts.keys()]
    .filter((index) => counts[index] >= MIN_CLASS_ROWS)
    .sort((a, b) => counts[b] - counts[a])
    .slice(0, MAX_SAMPLED_CLASSES);
  if (sampled.length < 2) return undefined;
  return counts.map((count, index) => (sampled.includes(index) ? SAMPLE_ROWS / sampled.length / count : 0));
}
