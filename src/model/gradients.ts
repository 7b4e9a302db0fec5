/** Replacements for the gradients of tfjs 4.22 that are missing, wrong or slow. Both engines use them. */

import * as tf from '@tensorflow/tfjs';
import { convolutionGradients, withDilatedLayersUnfused } from './dilation.ts';
import { type Alignment, bilinear, nearest, resizingMatrix, type Taps } from './interpolation.ts';
import { withOverrides } from './override.ts';

type Gradient = (dy: tf.Tensor, saved: tf.Tensor[], attrs: never) => Record<string, () => tf.Tensor>;

/** tfjs adds up one slice for each repetition, which in a layer normalisation means one for each row. */
const tile: Gradient = (dy, [x], { reps }: tf.TileAttrs) => ({
  x: () => {
    const axes = x.shape.flatMap((length, axis) => [
      { length: reps[axis], isRepetition: true },
      { length, isRepetition: false },
    ]);
    const kept = axes.filter(({ length }) => length !== 1);
    const repeated = [...kept.keys()].filter((axis) => kept[axis].isRepetition);
    if (repeated.length === 0) return tf.clone(dy);
    const lengths = kept.map(({ length }) => length);
    return tf.reshape(tf.sum(tf.reshape(dy, lengths), repeated), x.shape);
  },
});

/** tfjs's CPU kernels read the wrong row of `dy` (nearest), or exchange height and width (bilinear). */
function resize(taps: Taps): Gradient {
  const backAlong = (dy: tf.Tensor, axis: number, from: number, alignment: Alignment): tf.Tensor => {
    const to = dy.shape[axis];
    const swap = [0, 1, 2, 3].with(axis, 3).with(3, axis);
    const lines = tf.transpose(dy, swap);
    const matrix = tf.tensor2d(resizingMatrix(taps, from, to, alignment), [to, from]);
    return tf.transpose(tf.reshape(tf.matMul(tf.reshape(lines, [-1, to]), matrix), lines.shape.with(3, from)), swap);
  };
  return (dy, [images], alignment: Alignment) => ({
    images: () => [1, 2].reduce((x, axis) => backAlong(x, axis, images.shape[axis], alignment), dy),
  });
}

function sumTo(x: tf.Tensor, shape: number[]): tf.Tensor {
  const axes = tf.backend_util.getReductionAxes(shape, x.shape);
  return tf.reshape(axes.length > 0 ? tf.sum(x, axes) : x, shape);
}

/** tfjs fails unless the channels come last, and makes a dozen passes over the activations where five will do. */
const batchNorm: Gradient = (dy, [x, mean, variance, scale], { varianceEpsilon }: tf.FusedBatchNormAttrs) => {
  const shape = [variance, scale].reduce(
    (all, next) => tf.backend_util.assertAndGetBroadcastShape(all, next.shape),
    mean.shape,
  );
  const inverseDeviation = tf.rsqrt(tf.add(variance, varianceEpsilon));
  const factor = tf.mul(inverseDeviation, scale);
  const total = sumTo(dy, shape);
  const byScale = tf.mul(sumTo(tf.mul(dy, tf.sub(x, mean)), shape), inverseDeviation);
  return {
    x: () => tf.mul(dy, factor),
    mean: () => sumTo(tf.neg(tf.mul(total, factor)), mean.shape),
    variance: () => sumTo(tf.mul(tf.mul(byScale, factor), tf.mul(inverseDeviation, -0.5)), variance.shape),
    scale: () => sumTo(byScale, scale.shape),
    offset: () => sumTo(total, scale.shape),
  };
};

const GRADIENT_OVERRIDES: Readonly<Record<string, Gradient>> = {
  ...(convolutionGradients as Record<string, Gradient>),
  [tf.Tile]: tile,
  [tf.ResizeNearestNeighbor]: resize(nearest),
  [tf.ResizeBilinear]: resize(bilinear),
  [tf.FusedBatchNorm]: batchNorm,
};

export function withGradientOverrides<R>(body: () => R): R {
  const run = Object.entries(GRADIENT_OVERRIDES).reduce(
    (inner, [kernel, gradient]) =>
      () =>
        withOverrides(tf.getGradient(kernel), { gradFunc: gradient as tf.GradFunc }, inner),
    body,
  );
  return withDilatedLayersUnfused(run);
}
