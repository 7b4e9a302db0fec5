import type { Data } from 'apache-arrow';
import { numberData, tensorData } from '../../arrow/tensor.ts';
import { dataFromKeys } from '../columns/keys.ts';
import type { ClassLabel, Label } from './state.ts';

/**
 * The columns that `predict` appends, from a partition's raw outputs, `width` a row. A single output stands for the
 * second of two classes from `threshold` up: 0.5 for a probability, 0 for a logit.
 */
export function predictionColumns(
  { label }: { readonly label: Label },
  outputs: Float32Array,
  width: number,
  threshold = 0.5,
): [name: string, data: Data][] {
  const prediction = width === 1 ? numberData(outputs) : tensorData(outputs, width);
  if (label.task === 'regression') return [['prediction', prediction]];
  requireOutputsFor(label, width);
  const indices = new Uint32Array(outputs.length / width).map((_, row) =>
    width === 1 ? Number(outputs[row] >= threshold) : largestAt(outputs, row * width, width),
  );
  return [
    ['prediction', prediction],
    ['predictedLabel', dataFromKeys(label.classes, indices, label.type)],
  ];
}

export function requireOutputsFor({ column, classes }: ClassLabel, outputs: number): void {
  if (outputs === classes.length || (outputs === 1 && classes.length === 2)) return;
  throw new RangeError(
    `Label column "${column}" has ${classes.length} classes, but the model has ${outputs} output${outputs === 1 ? '' : 's'}. ` +
      `Give its last layer encoder.classes.length units, or fit the encoder with task: 'regression' for a quantity.`,
  );
}

/** Which of the `width` values from `start` on is the largest; the first, in a tie. */
export function largestAt(values: ArrayLike<number>, start: number, width: number): number {
  let best = 0;
  for (let i = 1; i < width; i++) if (values[start + i] > values[start + best]) best = i;
  return best;
}
