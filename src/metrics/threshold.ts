/** Chooses and applies the decision threshold of a binary classifier. */
import { countsOfOutcomes, type Outcomes } from './confusion.ts';
import { cutOff, logistic } from './labels.ts';
import type { Metric } from './metric.ts';
import { describeMetric, metricFromSpec } from './resolve.ts';

const ACCURACY_KINDS = ['Accuracy', 'BinaryAccuracy'];
const COUNT_KINDS = ['F1', 'Precision', 'Recall', 'MatthewsCorrelation'];
const THRESHOLDED = [...ACCURACY_KINDS, ...COUNT_KINDS, 'ConfusionMatrix'];

/** A threshold is this far below the lowest positive score, so that rounding on another back end cannot flip it. */
const MARGIN = 2 ** -20;

/** The same metric with `threshold` applied, if it takes a threshold and has none of its own. */
export function decidingBy(metric: Metric, threshold: number | undefined): Metric {
  const spec = describeMetric(metric);
  if (threshold === undefined || !spec || !THRESHOLDED.includes(spec.kind)) return metric;
  const options = { ...spec.options, threshold: Reflect.get(spec.options, 'threshold') ?? threshold };
  return metricFromSpec({ ...spec, options });
}

/** Undefined for a metric that cannot be computed from the four confusion counts. */
export function scoreOfOutcomes(metric: Metric): ((outcomes: Outcomes) => number) | undefined {
  const spec = describeMetric(metric);
  if (!spec || Reflect.get(spec.options, 'multiLabel')) return undefined;
  if (COUNT_KINDS.includes(spec.kind)) return (outcomes) => metric.result(countsOfOutcomes(outcomes)) as number;
  if (!ACCURACY_KINDS.includes(spec.kind)) return undefined;
  return ({ truePositives, trueNegatives, falsePositives, falseNegatives }) =>
    (truePositives + trueNegatives) / (truePositives + trueNegatives + falsePositives + falseNegatives);
}

/**
 * Tries a threshold at each distinct score, and one above them all. Returns the lowest of the best thresholds, or NaN
 * if `scoreOf` is always NaN. The scores are probabilities, or log-odds with `fromLogits`.
 */
export function bestThresholdOf(
  byLabel: readonly [negatives: readonly number[], positives: readonly number[]],
  fromLogits: boolean,
  scoreOf: (outcomes: Outcomes) => number,
): number {
  const [negatives, positives] = byLabel.map((scores) => Float64Array.from(scores).sort());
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
  for (const score of Float64Array.from(byLabel.flat()).sort()) {
    if (score === below) continue;
    const lowered = score - Math.min(marginAt(score), (score - below) / 2);
    consider(Math.fround(lowered) > below ? lowered : score);
    below = score;
  }
  consider(below + marginAt(below));
  return best.threshold;
}
