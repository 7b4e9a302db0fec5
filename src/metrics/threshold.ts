/** The probability from which a model with two classes should say yes. */
import { countsOfOutcomes, type Outcomes } from './confusion.ts';
import { cutOff, logistic } from './labels.ts';
import type { Metric } from './metric.ts';
import { describeMetric, metricFromSpec } from './resolve.ts';

const SHARES_RIGHT = ['Accuracy', 'BinaryAccuracy'];
const OF_COUNTS = ['F1', 'Precision', 'Recall', 'MatthewsCorrelation'];
const THRESHOLDED = [...SHARES_RIGHT, ...OF_COUNTS, 'ConfusionMatrix'];

/** A threshold lies this far below the last score that it admits, so that another back end's rounding admits it too. */
const MARGIN = 2 ** -20;

/** The same metric deciding by `threshold`, if it decides classes and has no threshold of its own. */
export function decidingBy(metric: Metric, threshold: number | undefined): Metric {
  const spec = describeMetric(metric);
  if (threshold === undefined || !spec || !THRESHOLDED.includes(spec.kind)) return metric;
  const options = { ...spec.options, threshold: Reflect.get(spec.options, 'threshold') ?? threshold };
  return metricFromSpec({ ...spec, options });
}

/** Undefined for a metric that does not follow from the four counts. */
export function scoreOfOutcomes(metric: Metric): ((outcomes: Outcomes) => number) | undefined {
  const spec = describeMetric(metric);
  if (!spec || Reflect.get(spec.options, 'multiLabel')) return undefined;
  if (OF_COUNTS.includes(spec.kind)) return (outcomes) => metric.result(countsOfOutcomes(outcomes)) as number;
  if (!SHARES_RIGHT.includes(spec.kind)) return undefined;
  return ({ truePositives, trueNegatives, falsePositives, falseNegatives }) =>
    (truePositives + trueNegatives) / (truePositives + trueNegatives + falsePositives + falseNegatives);
}

/**
 * Tries a threshold at each distinct score, and one above them all. Of equally good ones it gives the lowest, and NaN if
 * `scoreOf` never gives a number. The scores are probabilities, or with `fromLogits` the logs of the odds.
 */
export function bestThresholdOf(
  sides: readonly [negatives: readonly number[], positives: readonly number[]],
  fromLogits: boolean,
  scoreOf: (outcomes: Outcomes) => number,
): number {
  const [negatives, positives] = sides.map((scores) => Float64Array.from(scores).sort());
  const probabilityOf = (score: number): number => (fromLogits ? logistic(score) : Math.min(1, Math.max(0, score)));
  const marginAt = (score: number): number => MARGIN * Math.max(1, Math.abs(score));
  let best = { threshold: Number.NaN, score: -Infinity };
  let [trueNegatives, falseNegatives] = [0, 0];
  const consider = (least: number): void => {
    const threshold = probabilityOf(least);
    // The rows are counted as `predict` would decide them, after all rounding.
    const cut = cutOff({ fromLogits }, threshold);
    while (negatives[trueNegatives] < cut) trueNegatives++;
    while (positives[falseNegatives] < cut) falseNegatives++;
    const [falsePositives, truePositives] = [negatives.length - trueNegatives, positives.length - falseNegatives];
    const score = scoreOf({ truePositives, falsePositives, trueNegatives, falseNegatives });
    if (score > best.score) best = { threshold, score };
  };

  let below = -Infinity;
  for (const score of Float64Array.from(sides.flat()).sort()) {
    if (score === below) continue;
    const lowered = score - Math.min(marginAt(score), (score - below) / 2);
    consider(Math.fround(lowered) > below ? lowered : score);
    below = score;
  }
  consider(below + marginAt(below));
  return best.threshold;
}
