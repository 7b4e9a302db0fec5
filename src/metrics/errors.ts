/** Metrics that are the mean of an error. */
import { z } from 'zod';
import { BuiltInMetric, CLASSIFIER, defineMetric, type MetricDefinition } from './built-in.ts';
import { addTo, type ExactSum } from './exact-sum.ts';
import { actualClass, asIndependentOutputs, caseCount, hasLabelEach, logSumExp, requireLabelEach } from './labels.ts';
import { type AddTerms, meanScoring } from './mean.ts';
import type { ClassifierOptions, MetricBatch, MetricOptions } from './metric.ts';

// The epsilon with which tfjs keeps probabilities and divisors away from zero.
const EPSILON = 1e-7;

function eachValue(error: (predicted: number, label: number) => number): AddTerms {
  return (sum, batch) => {
    requireLabelEach(batch);
    const { predictions, labels } = batch;
    for (let index = 0; index < labels.length; index++) addTo(sum, error(predictions[index], labels[index]));
    return labels.length;
  };
}

function defineError(name: string, key: string, add: AddTerms, finish?: (mean: number) => number): MetricDefinition {
  return defineMetric(name, {}, () => ({ key, higherIsBetter: false, scoring: meanScoring(add, finish) }));
}

const addSquaredErrors = eachValue((predicted, label) => (predicted - label) * (predicted - label));
const addAbsoluteErrors = eachValue((predicted, label) => Math.abs(predicted - label));
const addPercentageErrors = eachValue(
  (predicted, label) => (100 * Math.abs(predicted - label)) / Math.max(Math.abs(label), EPSILON),
);

/** The mean loss of a row. */
export class Loss extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineError('Loss', 'loss', (sum, { losses }) => {
    if (!losses) throw new RangeError('the batch has no losses.');
    for (let row = 0; row < losses.length; row++) addTo(sum, losses[row]);
    return losses.length;
  });

  constructor(options: MetricOptions = {}) {
    super(Loss.definition, options);
  }
}

/** Mean absolute error. */
export class MAE extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineError('MAE', 'mae', addAbsoluteErrors);

  constructor(options: MetricOptions = {}) {
    super(MAE.definition, options);
  }
}

/** Mean squared error. */
export class MSE extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineError('MSE', 'mse', addSquaredErrors);

  constructor(options: MetricOptions = {}) {
    super(MSE.definition, options);
  }
}

/** The root of the mean squared error. */
export class RMSE extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineError('RMSE', 'rmse', addSquaredErrors, Math.sqrt);

  constructor(options: MetricOptions = {}) {
    super(RMSE.definition, options);
  }
}

/** Mean absolute error as a percentage of the label. */
export class MAPE extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineError('MAPE', 'mape', addPercentageErrors);

  constructor(options: MetricOptions = {}) {
    super(MAPE.definition, options);
  }
}

function addNegatedCosines(sum: ExactSum, batch: MetricBatch): number {
  requireLabelEach(batch);
  const { predictions, labels, classes } = batch;
  for (let start = 0; start < labels.length; start += classes) {
    let [product, predicted, actual] = [0, 0, 0];
    for (let index = start; index < start + classes; index++) {
      product += predictions[index] * labels[index];
      predicted += predictions[index] ** 2;
      actual += labels[index] ** 2;
    }
    addTo(sum, -product / Math.sqrt(Math.max(predicted, EPSILON) * Math.max(actual, EPSILON)));
  }
  return caseCount(batch);
}

/** tfjs's `cosine`: minus the cosine of the angle between prediction and label. */
export class CosineProximity extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineError('CosineProximity', 'cosine', addNegatedCosines);

  constructor(options: MetricOptions = {}) {
    super(CosineProximity.definition, options);
  }
}

const clippedLog = (probability: number): number => Math.log(Math.min(Math.max(probability, EPSILON), 1 - EPSILON));

const addBinaryEntropies = eachValue((p, label) => -label * clippedLog(p) - (1 - label) * clippedLog(1 - p));
const addLogitEntropies = eachValue((z, label) => Math.max(z, 0) - z * label + Math.log1p(Math.exp(-Math.abs(z))));

function addEntropies(sum: ExactSum, batch: MetricBatch): number {
  const { predictions, labels, classes, fromLogits } = batch;
  if (classes === 1) return (fromLogits ? addLogitEntropies : addBinaryEntropies)(sum, batch);
  const cases = caseCount(batch);
  const labelEach = hasLabelEach(batch);
  for (let index = 0; index < cases; index++) {
    const start = index * classes;
    let total = fromLogits ? logSumExp(batch, index) : 0;
    if (!fromLogits) for (let position = start; position < start + classes; position++) total += predictions[position];
    const logLoss = (position: number): number =>
      fromLogits ? total - predictions[position] : -clippedLog(predictions[position] / total);
    if (!labelEach) addTo(sum, logLoss(start + actualClass(batch, index)));
    for (let position = start; labelEach && position < start + classes; position++) {
      if (labels[position] !== 0) addTo(sum, labels[position] * logLoss(position));
    }
  }
  return cases;
}

/** Log loss, without the weights and penalties that the training loss may have. */
export class CrossEntropy extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric(
    'CrossEntropy',
    { ...CLASSIFIER, multiLabel: z.boolean().optional() },
    (options) => ({
      key: 'crossEntropy',
      higherIsBetter: false,
      scoring: meanScoring((sum, batch) => addEntropies(sum, options.multiLabel ? asIndependentOutputs(batch) : batch)),
    }),
  );

  constructor(options: ClassifierOptions & { multiLabel?: boolean } = {}) {
    super(CrossEntropy.definition, options);
  }
}
