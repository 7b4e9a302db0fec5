/** Areas under the curves that a classifier traces as its threshold falls. */

import { z } from 'zod';
import { withCommas } from '../wording/numbers.ts';
import { BuiltInMetric, CLASSIFIER, defineMetric, type MetricDefinition, type Scoring } from './built-in.ts';
import { exactMean } from './exact-sum.ts';
import {
  actualClass,
  asIndependentOutputs,
  caseCount,
  logistic,
  logSumExp,
  positiveScore,
  requireOneClassEach,
} from './labels.ts';
import { mergeLists } from './mean.ts';
import type { ClassifierOptions, MetricBatch } from './metric.ts';

export interface CurveOptions extends ClassifierOptions {
  /** Bin the scores with this many evenly spaced thresholds, in constant memory. Default: exact, keeping all scores. */
  thresholds?: number;
  /** Treat each output as an independent binary label. */
  multiLabel?: boolean;
}

/** For one class, the negatives and then the positives: their scores, or with `thresholds` their counts in each bin. */
type ByLabel = [number[], number[]];

interface Tally {
  curves: ByLabel[];
  /** How many scores the curves keep. */
  kept: number;
  sawNaN: boolean;
}

// At eight bytes a score, and twice that while merging, more could exhaust the driver's heap.
const MAX_KEPT = 50_000_000;

function withinLimit(kept: number): number {
  if (kept <= MAX_KEPT) return kept;
  throw new RangeError(
    `the exact area stores a score for each row and class, and can store at most ${withCommas(MAX_KEPT)}. ` +
      'To bin the scores in constant memory, give the metric an option such as `thresholds: 1000`.',
  );
}

/** The negatives and positives at or above a threshold. */
interface Point {
  readonly negatives: number;
  readonly positives: number;
}

/** The area between two neighbouring points, on a curve that ends at `all`. */
type SegmentArea = (from: Point, to: Point, all: Point) => number;

/** Calls `record` with each score: a probability, or log-odds if the model outputs logits. */
function forEachScore(
  batch: MetricBatch,
  multiLabel: boolean | undefined,
  record: (curve: number, label: number, score: number) => void,
): void {
  const { predictions, classes, fromLogits } = batch;
  const cases = multiLabel ? asIndependentOutputs(batch) : batch;
  requireOneClassEach(cases);
  for (let index = 0, count = caseCount(cases); index < count; index++) {
    const actual = actualClass(cases, index);
    if (cases.classes <= 2) {
      record(multiLabel ? index % classes : 0, actual, positiveScore(cases, index));
      continue;
    }
    const total = fromLogits ? logSumExp(batch, index) : 0;
    for (let curve = 0; curve < classes; curve++) {
      const value = predictions[index * classes + curve] - total;
      record(curve, Number(curve === actual), fromLogits ? value - Math.log(-Math.expm1(value)) : value);
    }
  }
}

function* pointsOfScores(byLabel: ByLabel): Generator<Point> {
  const [negatives, positives] = byLabel.map((scores) => Float64Array.from(scores).sort().reverse());
  let [n, p] = [0, 0];
  while (n < negatives.length || p < positives.length) {
    const threshold = Math.max(negatives[n] ?? -Infinity, positives[p] ?? -Infinity);
    while (negatives[n] === threshold) n++;
    while (positives[p] === threshold) p++;
    yield { negatives: n, positives: p };
  }
}

function* pointsOfBins([negatives, positives]: ByLabel): Generator<Point> {
  let [n, p] = [0, 0];
  for (let bin = negatives.length - 1; bin >= 0; bin--) {
    n += negatives[bin];
    p += positives[bin];
    if (n + p > 0) yield { negatives: n, positives: p };
  }
}

function binOf(probability: number, thresholds: number): number {
  if (probability >= 0 && probability <= 1) return Math.floor(probability * (thresholds - 1));
  throw new RangeError(`a score is ${probability}, but thresholds need 0 to 1. For logits, set \`fromLogits: true\`.`);
}

function curveScoring({ thresholds, multiLabel }: CurveOptions, segmentArea: SegmentArea): Scoring<Tally> {
  const emptySide = (): number[] => new Array(thresholds ?? 0).fill(0);
  const mergeSide = (a: number[], b: number[]): number[] =>
    thresholds ? a.map((count, bin) => count + b[bin]) : a.concat(b);

  function area(byLabel: ByLabel): number {
    const [negatives, positives] = byLabel.map((side) => (thresholds ? side.reduce((a, b) => a + b) : side.length));
    let from: Point = { negatives: 0, positives: 0 };
    let total = 0;
    for (const to of thresholds ? pointsOfBins(byLabel) : pointsOfScores(byLabel)) {
      total += segmentArea(from, to, { negatives, positives });
      from = to;
    }
    return Math.min(total, 1);
  }

  return {
    empty: () => ({ curves: [], kept: 0, sawNaN: false }),
    add(tally, batch) {
      const scores = batch.classes === 2 && !multiLabel ? caseCount(batch) : batch.predictions.length;
      if (!thresholds) tally.kept = withinLimit(tally.kept + scores);
      forEachScore(batch, multiLabel, (curve, label, score) => {
        tally.curves[curve] ??= [emptySide(), emptySide()];
        const side = tally.curves[curve][label];
        if (Number.isNaN(score)) tally.sawNaN = true;
        else if (thresholds) side[binOf(batch.fromLogits ? logistic(score) : score, thresholds)]++;
        else side.push(score);
      });
    },
    merge: (a, b) => ({
      kept: withinLimit(a.kept + b.kept),
      curves: mergeLists(a.curves, b.curves, (x, y): ByLabel => [mergeSide(x[0], y[0]), mergeSide(x[1], y[1])]),
      sawNaN: a.sawNaN || b.sawNaN,
    }),
    // A class that the rows lack has no curve, and is left out of the mean.
    result: ({ curves, sawNaN }) => (sawNaN ? NaN : exactMean(curves.map(area).filter((each) => !Number.isNaN(each)))),
  };
}

/** The scores in the tally of an exact binary AUC, or undefined if any was NaN. @internal */
export function scoresIn(tally: unknown): ByLabel | undefined {
  const { curves, sawNaN } = tally as Tally;
  return sawNaN ? undefined : curves[0];
}

const CURVE = {
  ...CLASSIFIER,
  thresholds: z.number().int().min(2).max(1_000_000).optional(),
  multiLabel: z.boolean().optional(),
};

function defineArea(name: string, key: string, segmentArea: SegmentArea): MetricDefinition {
  return defineMetric(name, CURVE, (options) => {
    const cheap = options.thresholds !== undefined && options.thresholds <= 1000;
    return { key, higherIsBetter: true, cheap, scoring: curveScoring(options, segmentArea) };
  });
}

/** The area under the ROC curve; with more than two classes, the mean of each against the rest. */
export class AUC extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineArea(
    'AUC',
    'auc',
    (from, to, all) =>
      ((to.negatives - from.negatives) * (to.positives + from.positives)) / (2 * all.negatives * all.positives),
  );

  constructor(options: CurveOptions = {}) {
    super(AUC.definition, options);
  }
}

const precision = ({ negatives, positives }: Point): number =>
  negatives + positives === 0 ? 1 : positives / (negatives + positives);

/** The area under the precision-recall curve, by trapezoids from a recall of 0 and a precision of 1. */
export class PrecisionRecallAUC extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineArea(
    'PrecisionRecallAUC',
    'precisionRecallAuc',
    (from, to, all) => ((to.positives - from.positives) * (precision(from) + precision(to))) / (2 * all.positives),
  );

  constructor(options: CurveOptions = {}) {
    super(PrecisionRecallAUC.definition, options);
  }
}
