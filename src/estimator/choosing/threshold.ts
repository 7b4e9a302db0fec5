/** Finds and checks an estimator's decision threshold. */

import { z } from 'zod';
import type { XShards } from '../../../shards/xshards.ts';
import type { Outcomes } from '../../metrics/confusion.ts';
import { AUC, scoresIn } from '../../metrics/curves.ts';
import type { Metric } from '../../metrics/metric.ts';
import { bestThresholdOf, scoreOfOutcomes } from '../../metrics/threshold.ts';
import { withCommas } from '../../wording/numbers.ts';
import type { PredictOptions } from '../options.ts';
import { weightsOfModel } from '../programs.ts';
import { predictSchema } from '../schemas.ts';
import { Scorer } from '../scorer.ts';
import { type EstimatorSettings, namedMetric } from '../settings.ts';

export interface BestThresholdOptions extends Omit<PredictOptions, 'checkpoint'> {
  /** What to maximise: accuracy, F1, precision, recall, Matthews's correlation, or a function. Default `'f1'`. */
  readonly metric?: Metric | string | ((outcomes: Outcomes) => number);
}

export const bestThresholdSchema = predictSchema.omit({ checkpoint: true }).extend({ metric: z.unknown().optional() });

export const thresholdSchema = z.object({ threshold: z.number().min(0).max(1).optional() });

/** The driver collects one score for each row. */
const MAX_ROWS = 20_000_000;

export function requireTwoClasses(subject: string, { model, encoder, losses }: EstimatorSettings): void {
  const [{ shape }, ...others] = model.outputs;
  const refuse = (fact: string): never => {
    throw new TypeError(`${subject}: a threshold decides between two classes, but ${fact}.`);
  };
  if (encoder?.task === 'regression') refuse(`"${encoder.labelCol}" is a quantity`);
  if (encoder && encoder.classes.length > 2) refuse(`"${encoder.labelCol}" has ${encoder.classes.length}`);
  if (others.length > 0) refuse(`the model has ${others.length + 1} outputs`);
  if (shape.length !== 2 || (shape[1] ?? Infinity) > 2)
    refuse(`the model gives ${shape.slice(1).join(' × ')} values a row`);
  if (!encoder && shape[1] === 2 && losses?.[0] === 'binaryCrossentropy')
    refuse('each of the 2 outputs is a yes or no of its own');
}

export async function findThreshold(
  settings: EstimatorSettings,
  data: XShards,
  options: BestThresholdOptions,
): Promise<number> {
  const { metric = 'f1', ...scoring } = options;
  requireTwoClasses('bestThreshold', settings);
  const chosen = typeof metric === 'function' ? metric : namedMetric(settings, metric);
  const scoreOf = typeof chosen === 'function' ? chosen : scoreOfOutcomes(chosen);
  if (!scoreOf) {
    throw new TypeError(
      `bestThreshold: "${chosen.name}" cannot choose a threshold. Use f1, accuracy, matthewsCorrelation, precision or recall.`,
    );
  }
  if (data.lineage.rows > MAX_ROWS) {
    throw new RangeError(`bestThreshold: it takes at most ${withCommas(MAX_ROWS)} rows. Give it a sample.`);
  }
  const sides = await scoresByClass(settings, data, scoring);
  const threshold = bestThresholdOf(sides, settings.fromLogits, scoreOf);
  if (!Number.isNaN(threshold)) return threshold;
  throw new TypeError('bestThreshold: the metric gave no number at any threshold. Return one from the function.');
}

async function scoresByClass(
  settings: EstimatorSettings,
  data: XShards,
  options: PredictOptions,
): Promise<[number[], number[]]> {
  // The tally of an exact AUC holds every row's score, by class.
  const metrics = [new AUC({ name: 'bestThreshold' })];
  const scorer = await Scorer.open(settings, 'evaluate', data, { ...options, metrics });
  const totals = weightsOfModel(settings, scorer.signature).then((weights) => scorer.totals(weights));
  const sides = scoresIn((await totals.finally(() => scorer.close()))[0]);
  if (!sides) throw new RangeError('bestThreshold: a prediction is NaN. Check the weights and the inputs.');
  if (sides.some((side) => side.length === 0)) {
    throw new RangeError('bestThreshold: all these rows are of one class. Give rows of both.');
  }
  const stray = settings.fromLogits ? undefined : sides.flat().find((score) => score < 0 || score > 1);
  if (stray === undefined) return sides;
  throw new RangeError(
    `bestThreshold: the model gives ${stray}, which is not a probability. For logits, set \`fromLogits: true\`.`,
  );
}
