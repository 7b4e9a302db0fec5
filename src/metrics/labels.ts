/**
 * The label conventions of classifiers. A case is one run of `classes` predictions: a row, or a position in a sequence.
 * One sigmoid output, a softmax with class indices and a softmax with one-hot labels all give the same classes.
 */
import type { MetricBatch } from './metric.ts';

export const caseCount = ({ predictions, classes }: MetricBatch): number => predictions.length / classes;

/** Whether there is a label for each prediction, and not one class index for each case. */
export function hasLabelEach(batch: MetricBatch): boolean {
  const { labels, predictions, rows } = batch;
  if (labels.length === predictions.length) return true;
  if (labels.length === caseCount(batch)) return false;
  throw new RangeError(
    `a row has ${predictions.length / rows} predictions but ${labels.length / rows} labels. ` +
      'Give a label for each prediction, or a class index.',
  );
}

export function requireLabelEach(batch: MetricBatch): void {
  if (hasLabelEach(batch)) return;
  throw new RangeError(
    `it needs a label for each of the ${batch.classes} outputs, but the labels are class indices. ` +
      'Use a metric for classes, such as Accuracy.',
  );
}

/** 0 or 1. A smoothed label counts as the nearer one. */
function binaryLabel(label: number): number {
  if (label >= 0 && label <= 1) return label >= 0.5 ? 1 : 0;
  throw new RangeError(`a label is ${label}, but it must be 0 or 1. For a numeric target use a metric such as MAE.`);
}

/** The index of the first largest value, or -1 if there is a NaN. */
function argMax(values: Float32Array | Int32Array, start: number, count: number): number {
  let best = 0;
  let largest = -Infinity;
  for (let index = 0; index < count; index++) {
    const value = values[start + index];
    if (value > largest) {
      largest = value;
      best = index;
    } else if (Number.isNaN(value)) return -1;
  }
  return best;
}

export function actualClass(batch: MetricBatch, index: number): number {
  const { labels, classes } = batch;
  if (classes === 1 && hasLabelEach(batch)) return binaryLabel(labels[index]);
  const label = hasLabelEach(batch) ? argMax(labels, index * classes, classes) : labels[index];
  if (label >= 0 && label < classes && Number.isInteger(label)) return label;
  throw new RangeError(`a label is ${hasLabelEach(batch) ? NaN : label}, but the classes are 0 to ${classes - 1}.`);
}

/** Refuses labels that mark several classes of a case, or none, since `actualClass` would keep just one. */
export function requireOneClassEach(batch: MetricBatch): void {
  const { labels, classes } = batch;
  if (classes === 1 || !hasLabelEach(batch)) return;
  for (let start = 0; start < labels.length; start += classes) {
    let total = 0;
    for (let index = 0; index < classes; index++) total += labels[start + index];
    if (Math.abs(total - 1) > 0.01) {
      throw new RangeError(
        `a row's labels add up to ${total}, so they do not mark one class. ` +
          'If the outputs are independent binary labels, use a metric with `multiLabel: true`, or BinaryAccuracy.',
      );
    }
  }
}

export const logit = (probability: number): number => Math.log(probability / (1 - probability));
export const logistic = (value: number): number => 1 / (1 + Math.exp(-value));

/** The lowest output that counts as positive. Rounded to float32, so that an output of 0.7 meets a threshold of 0.7. */
export function cutOff({ fromLogits }: Pick<MetricBatch, 'fromLogits'>, threshold = 0.5): number {
  return Math.fround(fromLogits ? logit(threshold) : threshold);
}

/** The positive class's score for a model with one or two outputs: a probability, or log-odds for logits. */
export function positiveScore({ predictions, classes, fromLogits }: MetricBatch, index: number): number {
  if (classes === 1) return predictions[index];
  return predictions[2 * index + 1] - (fromLogits ? predictions[2 * index] : 0);
}

/** Returns the predicted class of a case, or -1 for NaN. Two outputs use argmax unless there is a threshold. */
export function classPredictor(batch: MetricBatch, threshold?: number): (index: number) => number {
  const { predictions, classes } = batch;
  if (classes > 2 && threshold !== undefined) {
    throw new RangeError(`a threshold needs two classes, but the model has ${classes}. Leave it out.`);
  }
  if (classes > 1 && threshold === undefined) return (index) => argMax(predictions, index * classes, classes);
  const least = cutOff(batch, threshold);
  return (index) => {
    const score = positiveScore(batch, index);
    return score >= least ? 1 : score < least ? 0 : -1;
  };
}

/** The same batch with only the cases that are not padding. */
export function withoutPadding(batch: MetricBatch): MetricBatch {
  const { mask } = batch;
  if (!mask) return batch;
  const real = <Values extends Float32Array | Int32Array>(values: Values): Values => {
    const width = values.length / mask.length;
    const kept = values.slice();
    let length = 0;
    for (let index = 0; index < mask.length; index++) {
      if (mask[index] === 0) continue;
      kept.copyWithin(length, index * width, (index + 1) * width);
      length += width;
    }
    return kept.subarray(0, length) as Values;
  };
  return { ...batch, predictions: real(batch.predictions), labels: real(batch.labels), mask: undefined };
}

/** The same batch with each output as a case of its own. */
export function asIndependentOutputs(batch: MetricBatch): MetricBatch {
  requireLabelEach(batch);
  return { ...batch, classes: 1 };
}

/** The log of the softmax's denominator for one case. */
export function logSumExp({ predictions, classes }: MetricBatch, index: number): number {
  const start = index * classes;
  const largest = predictions[start + Math.max(0, argMax(predictions, start, classes))];
  let total = 0;
  for (let position = start; position < start + classes; position++) total += Math.exp(predictions[position] - largest);
  return largest + Math.log(total);
}
