import * as tf from '@tensorflow/tfjs';

/** What every tfjs layer takes, such as `name`, `trainable` and `inputShape`. */
export type LayerOptions = NonNullable<ConstructorParameters<typeof tf.layers.Layer>[0]>;

export function checkCount(layer: string, option: string, value: unknown): number {
  if (Number.isInteger(value) && (value as number) > 0) return value as number;
  throw new TypeError(`${layer}: "${option}" must be a whole number above 0, but is ${value}.`);
}

/** tfjs passes one shape to a layer with one input, and a list of shapes to a layer with several. */
export function shapesIn(shapes: tf.Shape | tf.Shape[]): tf.Shape[] {
  return (Array.isArray(shapes[0]) ? shapes : [shapes]) as tf.Shape[];
}

export function lastAxisLength(layer: tf.layers.Layer, shape: tf.Shape): number {
  const width = shape.at(-1);
  if (shape.length >= 3 && width) return width;
  throw new TypeError(
    `Layer "${layer.name}" takes rows of steps of a fixed width, as in [null, 20, 64], but got ${JSON.stringify(shape)}.`,
  );
}

/** A [rows, steps] tensor: 0 for padding, otherwise 1. After a merge, tfjs's mask has extra axes of length 1. */
export function stepMask(x: tf.Tensor, mask: tf.Tensor | null | undefined): tf.Tensor | undefined {
  const [rows, steps] = x.shape;
  if (!mask || x.rank !== 3 || mask.size !== rows * steps) return undefined;
  return tf.reshape(tf.cast(mask, 'float32'), [rows, steps]);
}
