/** Converts a model's outputs to predicted classes. */
import { counted } from '../../../src/wording/numbers.ts';
import type { KeyType } from '../columns/key-values.ts';

/** The class of each output of a classifier. Null stands for a `StringIndexer`'s id 0. */
export interface Classes {
  readonly column: string;
  readonly type: KeyType;
  readonly classes: readonly (string | null)[];
  /** The minimum probability for predicting the second of two classes. Default: predict the likeliest class. */
  readonly threshold?: number;
}

/** The threshold as a float32 probability or logit, like the outputs. Undefined if the largest output decides. */
export function cutOffFor({ threshold }: Classes, width: number, fromLogits: boolean): number | undefined {
  if (threshold === undefined && width > 1) return undefined;
  const least = threshold ?? 0.5;
  return Math.fround(fromLogits ? Math.log(least / (1 - least)) : least);
}

/** Each row's class index, given `width` outputs per row. A single output scores the second of two classes. */
export function predictedClasses(
  label: Classes,
  outputs: Float32Array,
  width: number,
  fromLogits: boolean,
): Uint32Array {
  requireOutputsFor(label, width);
  const cutOff = cutOffFor(label, width, fromLogits);
  const yesAt = (row: number): number =>
    width === 1 ? outputs[row] : outputs[2 * row + 1] - (fromLogits ? outputs[2 * row] : 0);
  return new Uint32Array(outputs.length / width).map((_, row) =>
    cutOff === undefined ? largestAt(outputs, row * width, width) : Number(yesAt(row) >= cutOff),
  );
}

export function requireOutputsFor({ column, classes }: Classes, outputs: number): void {
  if (outputs === classes.length || (outputs === 1 && classes.length === 2)) return;
  throw new RangeError(
    `Label column "${column}" has ${classes.length} classes, but the model has ${counted(outputs, 'output')}. ` +
      `Give its last layer encoder.classes.length units, or fit the encoder with \`task: 'regression'\` for a quantity.`,
  );
}

/** The argmax of the `width` values from `start` on. The first wins a tie. */
export function largestAt(values: ArrayLike<number>, start: number, width: number): number {
  let best = 0;
  for (let i = 1; i < width; i++) if (values[start + i] > values[start + best]) best = i;
  return best;
}
