/** A bounded sample of the scored rows, with its labels and the model's outputs on the driver. */
import { columnsOf } from '../../../shards/arrow/table.ts';
import { valuesOf } from '../../../shards/arrow/values.ts';
import type { XShards } from '../../../shards/xshards.ts';
import type { Scores } from '../../summary/events.ts';
import type { EvaluateOptions, PredictOptions } from '../options.ts';
import type { EstimatorSettings } from '../settings.ts';
import { labelsIn } from './labels.ts';

/** A report repeats what `evaluate` gives, and need not repeat its warnings. */
export const UNWARNED = { onWarning: (): void => {} };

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

/** One row's: a number, or one for each class. */
export type Output = number | Float32Array;

/** Lends `use` so many rows, or all if there are no more. */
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
  const scored = await estimator.predict(rows, UNWARNED);
  const outputs = await scored.select('prediction');
  try {
    const [[, column]] = columnsOf(await outputs.collect());
    return valuesOf(column) as Output[];
  } finally {
    for (const made of [outputs, scored]) await made.uncache();
  }
}
