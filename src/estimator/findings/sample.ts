/** A bounded sample of the scored rows, with its labels and the model's outputs on the driver. */

import type { Table } from 'apache-arrow';
import { columnsOf } from '../../../shards/arrow/table.ts';
import { valuesOf } from '../../../shards/arrow/values.ts';
import { sourceOf } from '../../../shards/features/columns/arrow-source.ts';
import { measurementsOf } from '../../../shards/features/columns/measurements.ts';
import { throwFaults, ValueFaults } from '../../../shards/features/faults.ts';
import { encodeClasses } from '../../../shards/features/tabular/encode.ts';
import { withFormats } from '../../../shards/features/tabular/reading.ts';
import type { TabularEncoder } from '../../../shards/features/tabular-encoder.ts';
import type { XShards } from '../../../shards/xshards.ts';
import type { Scores } from '../../summary/events.ts';
import type { EvaluateOptions, PredictOptions } from '../options.ts';
import type { EstimatorSettings } from '../settings.ts';

/** A report repeats the work of `evaluate`, and should not repeat its warnings. */
export const NO_WARNINGS = { onWarning: (): void => {} };

export interface ScoringModel {
  evaluate(data: XShards, options: EvaluateOptions): Promise<Scores>;
  predict(data: XShards, options: PredictOptions): Promise<XShards>;
}

/** Rows with one label each, and the model that is scored on them. */
export interface Subject {
  readonly data: XShards;
  readonly label: string;
  readonly estimator: ScoringModel;
  readonly settings: EstimatorSettings;
}

/** The model's output for one row: a number, or a number for each class. */
export type Output = number | Float32Array;

/** Calls `use` with a sample of about `rows` rows, or with all the rows if there are fewer. */
export async function withSample<Result>(
  { data, label, settings }: Subject,
  rows: number,
  use: (sample: XShards, labels: ArrayLike<number>) => Promise<Result>,
): Promise<Result> {
  const share = rows / (await data.count());
  const sample = share < 1 ? await data.sample(share, { seed: 0 }) : data;
  const labelled = (await settings.pipeline?.transformFor(sample, [label])) ?? sample;
  const labels = await labelled.select(label);
  try {
    return await use(sample, labelsIn(await labels.collect(), label, settings.encoder));
  } finally {
    for (const made of new Set([labels, labelled, sample])) if (made !== data) await made.uncache();
  }
}

export async function outputsOn(rows: XShards, estimator: ScoringModel): Promise<Output[]> {
  const scored = await estimator.predict(rows, NO_WARNINGS);
  const outputs = await scored.select('prediction');
  try {
    const [[, column]] = columnsOf(await outputs.collect());
    return valuesOf(column) as Output[];
  } finally {
    for (const made of [outputs, scored]) await made.uncache();
  }
}

/** Each row's label as the model trains on it: a number, or a class index. */
export function labelsIn(table: Table, column: string, encoder?: TabularEncoder): ArrayLike<number> {
  const [label] = encoder ? withFormats(encoder.state, [encoder.state.label]) : [];
  const faults = new ValueFaults();
  const labels =
    label?.task === 'classification'
      ? encodeClasses(sourceOf(table), label, faults)
      : measurementsOf(sourceOf(table), column, faults, label?.format);
  throwFaults(faults.list);
  return labels;
}
