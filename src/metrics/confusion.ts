/** Metrics computed from the counts of predicted, actual and correct cases of each class. */
import { z } from 'zod';
import { THRESHOLD, type ThresholdOptions } from './accuracy.ts';
import { BuiltInMetric, defineMetric, type MetricDefinition, type Scoring } from './built-in.ts';
import { actualClass, asIndependentOutputs, caseCount, classPredictor, requireOneClassEach } from './labels.ts';
import { mergeLists } from './mean.ts';
import type { MetricBatch } from './metric.ts';

export interface ClassScoreOptions extends ThresholdOptions {
  /** How the classes' scores are combined. Default: class 1 alone if there are two classes, otherwise `'macro'`. */
  average?: 'macro' | 'micro' | 'weighted';
  /** Score this class alone. */
  positiveClass?: number;
  /** Treat each output as an independent binary label. */
  multiLabel?: boolean;
}

interface Counts {
  correct: number;
  predicted: number;
  actual: number;
}

/** The confusion counts of a binary classifier. The second class is the positive one. */
export interface Outcomes {
  readonly truePositives: number;
  readonly falsePositives: number;
  readonly trueNegatives: number;
  readonly falseNegatives: number;
}

/** Converts outcomes to the tally of `F1` and the other count-based metrics. @internal */
export function countsOfOutcomes({ truePositives, falsePositives, trueNegatives, falseNegatives }: Outcomes): Counts[] {
  return [
    { correct: trueNegatives, predicted: trueNegatives + falseNegatives, actual: trueNegatives + falsePositives },
    { correct: truePositives, predicted: truePositives + falsePositives, actual: truePositives + falseNegatives },
  ];
}

const MAX_MATRIX_CLASSES = 4096;

const addCounts = (a: Counts, b: Counts): Counts => ({
  correct: a.correct + b.correct,
  predicted: a.predicted + b.predicted,
  actual: a.actual + b.actual,
});
const noCounts = (): Counts => ({ correct: 0, predicted: 0, actual: 0 });
const ratio = (part: number, whole: number): number => (whole === 0 ? 0 : part / whole);

function countClasses(tally: Counts[], batch: MetricBatch, threshold?: number): void {
  requireOneClassEach(batch);
  const predictor = classPredictor(batch, threshold);
  for (let index = 0, cases = caseCount(batch); index < cases; index++) {
    const predicted = predictor(index);
    const actual = actualClass(batch, index);
    tally[actual].actual++;
    if (predicted >= 0) tally[predicted].predicted++;
    if (predicted === actual) tally[actual].correct++;
  }
}

function countOutputs(tally: Counts[], batch: MetricBatch, threshold?: number): void {
  const outputs = asIndependentOutputs(batch);
  const predictor = classPredictor(outputs, threshold);
  for (let index = 0; index < batch.labels.length; index++) {
    const counts = tally[index % batch.classes];
    const predicted = Number(predictor(index) === 1);
    const actual = actualClass(outputs, index);
    counts.actual += actual;
    counts.predicted += predicted;
    counts.correct += predicted * actual;
  }
}

function countScoring(options: ClassScoreOptions, result: (classes: Counts[]) => number): Scoring<Counts[]> {
  const { multiLabel, threshold, positiveClass = 0 } = options;
  return {
    empty: () => [],
    add(tally, batch) {
      const classes = multiLabel ? batch.classes : Math.max(2, batch.classes);
      if (positiveClass >= classes) {
        throw new RangeError(`positiveClass is ${positiveClass}, but the classes are 0 to ${classes - 1}.`);
      }
      while (tally.length < classes) tally.push(noCounts());
      (multiLabel ? countOutputs : countClasses)(tally, batch, threshold);
    },
    merge: (a, b) => mergeLists(a, b, addCounts),
    result: (tally) => (tally.length === 0 ? NaN : result(tally)),
  };
}

function combined(classes: Counts[], options: ClassScoreOptions, score: (counts: Counts) => number): number {
  const { average, multiLabel, positiveClass } = options;
  if (positiveClass !== undefined) return score(classes[positiveClass]);
  if (!average && !multiLabel && classes.length === 2) return score(classes[1]);
  if (average === 'micro') return score(classes.reduce(addCounts));
  let [total, weights] = [0, 0];
  for (const counts of classes) {
    // As in scikit-learn, a class that is neither labelled nor predicted is left out of the mean.
    const occurs = multiLabel || counts.actual + counts.predicted > 0;
    const weight = average === 'weighted' ? counts.actual : Number(occurs);
    total += weight * score(counts);
    weights += weight;
  }
  return ratio(total, weights);
}

const CLASS_SCORE = {
  ...THRESHOLD,
  average: z.enum(['macro', 'micro', 'weighted']).optional(),
  positiveClass: z.number().int().min(0).optional(),
  multiLabel: z.boolean().optional(),
};

function defineClassScore(name: string, score: (counts: Counts) => number): MetricDefinition {
  return defineMetric(name, CLASS_SCORE, (options) => {
    if (options.average && options.positiveClass !== undefined) {
      throw new TypeError(
        `${name} scores one class or averages over all. Give \`positiveClass\` or \`average\`, not both.`,
      );
    }
    const scoring = countScoring(options, (classes) => combined(classes, options, score));
    return { key: name.toLowerCase(), higherIsBetter: true, scoring };
  });
}

/** Of the rows predicted to be in a class, the share that are; 0 if there are none. */
export class Precision extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineClassScore('Precision', ({ correct, predicted }) => ratio(correct, predicted));

  constructor(options: ClassScoreOptions = {}) {
    super(Precision.definition, options);
  }
}

/** Of the rows in a class, the share predicted to be; 0 if there are none. */
export class Recall extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineClassScore('Recall', ({ correct, actual }) => ratio(correct, actual));

  constructor(options: ClassScoreOptions = {}) {
    super(Recall.definition, options);
  }
}

/** The harmonic mean of precision and recall. */
export class F1 extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineClassScore('F1', ({ correct, predicted, actual }) =>
    ratio(2 * correct, predicted + actual),
  );

  constructor(options: ClassScoreOptions = {}) {
    super(F1.definition, options);
  }
}

function matthews(classes: Counts[]): number {
  const { correct, actual: cases } = classes.reduce(addCounts);
  const sumOf = (term: (counts: Counts) => number): number => classes.reduce((sum, counts) => sum + term(counts), 0);
  const shared = correct * cases - sumOf(({ predicted, actual }) => predicted * actual);
  const predictedSpread = cases ** 2 - sumOf(({ predicted }) => predicted ** 2);
  const actualSpread = cases ** 2 - sumOf(({ actual }) => actual ** 2);
  return ratio(shared, Math.sqrt(predictedSpread * actualSpread));
}

/** The correlation of predicted and labelled classes, from -1 to 1, for any number of classes. */
export class MatthewsCorrelation extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('MatthewsCorrelation', THRESHOLD, (options) => ({
    key: 'matthewsCorrelation',
    higherIsBetter: true,
    scoring: countScoring(options, matthews),
  }));

  constructor(options: ThresholdOptions = {}) {
    super(MatthewsCorrelation.definition, options);
  }
}

function matrixScoring(threshold?: number): Scoring<number[][]> {
  return {
    empty: () => [],
    add(matrix, batch) {
      const classes = Math.max(2, batch.classes);
      if (classes > MAX_MATRIX_CLASSES) {
        throw new RangeError(`it holds at most ${MAX_MATRIX_CLASSES} classes, but the model has ${classes}. Use F1.`);
      }
      while (matrix.length < classes) matrix.push(new Array(classes).fill(0));
      requireOneClassEach(batch);
      const predictor = classPredictor(batch, threshold);
      for (let index = 0, cases = caseCount(batch); index < cases; index++) {
        const predicted = predictor(index);
        if (predicted < 0)
          throw new RangeError('a prediction is NaN, so it has no class. Check the weights and inputs.');
        matrix[actualClass(batch, index)][predicted]++;
      }
    },
    merge: (a, b) => mergeLists(a, b, (left, right) => left.map((count, index) => count + right[index])),
    result: (matrix) => structuredClone(matrix),
  };
}

/** Counts of rows as `matrix[labelled][predicted]`. It is not a single number, so triggers cannot watch it. */
export class ConfusionMatrix extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('ConfusionMatrix', THRESHOLD, (options) => ({
    key: 'confusionMatrix',
    higherIsBetter: true,
    cheap: false,
    scoring: matrixScoring(options.threshold),
  }));

  constructor(options: ThresholdOptions = {}) {
    super(ConfusionMatrix.definition, options);
  }
}
