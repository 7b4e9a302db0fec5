import { z } from 'zod';
import { type Behaviour, BuiltInMetric, CLASSIFIER, defineMetric } from './built-in.ts';
import { addTo, type ExactSum } from './exact-sum.ts';
import { actualClass, asIndependentOutputs, caseCount, classPredictor } from './labels.ts';
import { type AddTerms, meanScoring } from './mean.ts';
import type { ClassifierOptions, MetricBatch, MetricOptions } from './metric.ts';

export interface ThresholdOptions extends ClassifierOptions {
  /** The least probability that counts as class 1, for two classes. Default 0.5. */
  threshold?: number;
}

/** @internal */
export const THRESHOLD = { ...CLASSIFIER, threshold: z.number().min(0).max(1).optional() };

function addHits(sum: ExactSum, batch: MetricBatch, threshold?: number): number {
  const predicted = classPredictor(batch, threshold);
  const cases = caseCount(batch);
  let hits = 0;
  for (let index = 0; index < cases; index++) if (predicted(index) === actualClass(batch, index)) hits++;
  addTo(sum, hits);
  return cases;
}

function requireClasses(batch: MetricBatch): MetricBatch {
  if (batch.classes > 1) return batch;
  throw new RangeError('it needs an output for each class, but the model has one output. Use Accuracy.');
}

// Equal scores rank by class index, as they do in an argmax, so the top 1 is the same as Accuracy.
function addTopHits(sum: ExactSum, batch: MetricBatch, k: number): number {
  const { predictions, classes } = requireClasses(batch);
  const cases = caseCount(batch);
  let hits = 0;
  for (let index = 0; index < cases; index++) {
    const label = actualClass(batch, index);
    const own = predictions[index * classes + label];
    let ahead = 0;
    for (let other = 0; other < classes; other++) {
      const score = predictions[index * classes + other];
      if (score > own || (score === own && other < label)) ahead++;
      else if (Number.isNaN(score)) ahead = k;
    }
    if (ahead < k) hits++;
  }
  addTo(sum, hits);
  return cases;
}

const hitRate = (key: string, add: AddTerms): Behaviour => ({ key, higherIsBetter: true, scoring: meanScoring(add) });

/** The share of rows whose class is right: for one sigmoid output, class indices or one-hot labels. */
export class Accuracy extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('Accuracy', THRESHOLD, (options) =>
    hitRate('accuracy', (sum, batch) => addHits(sum, batch, options.threshold)),
  );

  constructor(options: ThresholdOptions = {}) {
    super(Accuracy.definition, options);
  }
}

/** The share of outputs that are right, when each output is an independent binary label. */
export class BinaryAccuracy extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('BinaryAccuracy', THRESHOLD, (options) =>
    hitRate('binaryAccuracy', (sum, batch) => addHits(sum, asIndependentOutputs(batch), options.threshold)),
  );

  constructor(options: ThresholdOptions = {}) {
    super(BinaryAccuracy.definition, options);
  }
}

/** The share of rows whose largest output is the labelled class, given as an index or one-hot. */
export class CategoricalAccuracy extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('CategoricalAccuracy', {}, () =>
    hitRate('categoricalAccuracy', (sum, batch) => addHits(sum, requireClasses(batch))),
  );

  constructor(options: MetricOptions = {}) {
    super(CategoricalAccuracy.definition, options);
  }
}

/** The share of rows whose class is among the `k` largest outputs. Its key is `top3Accuracy` for a `k` of 3. */
export class TopKAccuracy extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('TopKAccuracy', { k: z.number().int().min(1) }, (options) =>
    hitRate(`top${options.k}Accuracy`, (sum, batch) => addTopHits(sum, batch, options.k)),
  );

  constructor(options: MetricOptions & { k: number }) {
    super(TopKAccuracy.definition, options);
  }
}

/** The share of rows whose class is among the five largest outputs. */
export class Top5Accuracy extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('Top5Accuracy', {}, () =>
    hitRate('top5Accuracy', (sum, batch) => addTopHits(sum, batch, 5)),
  );

  constructor(options: MetricOptions = {}) {
    super(Top5Accuracy.definition, options);
  }
}
