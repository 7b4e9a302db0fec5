/**
 * Batch normalisation in training, with statistics over the rows of all executors. tfjs's layer uses only the local
 * rows, so the compiler traces this implementation instead. With one executor the two agree up to rounding.
 */

import * as tf from '@tensorflow/tfjs';
import { type BatchNormalizationLayer, prototypeOfLayer } from '../../model/built-in-classes.ts';
import { withOverrides } from '../../model/override.ts';
import { SUM_ACROSS } from '../lowerings/reductions.ts';

const MAX_TFJS_RANK = 4;

function sumAcross(...terms: tf.Tensor[]): tf.Tensor[] {
  return tf.engine().runKernel<tf.Tensor[]>(SUM_ACROSS, Object.fromEntries(terms.entries()));
}

function moveAverage(average: tf.LayerVariable, latest: tf.Tensor, momentum: number): void {
  const old = average.read();
  average.write(tf.sub(old, tf.mul(tf.sub(old, latest), 1 - momentum)));
}

/** An executor may have no rows, so every division is by the total count over all executors. */
function normalise(layer: BatchNormalizationLayer, input: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor): tf.Tensor {
  const axis = layer.axis < 0 ? layer.axis + input.rank : layer.axis;
  const otherAxes = [...input.shape.keys()].toSpliced(axis, 1);
  const sumByChannel = (full: tf.Tensor): tf.Tensor => tf.sum(full, otherAxes);
  const channelShape = input.shape.slice(axis).fill(1, 1);
  const byChannel = (vector: tf.Tensor): tf.Tensor => tf.reshape(vector, channelShape);

  return tf.customGrad((...args) => {
    const [x, gamma, beta, save] = args as [tf.Tensor, tf.Tensor, tf.Tensor, tf.GradSaveFunc];
    // The count differs between the two traces, so the plan computes it from its row count.
    const [total, count] = sumAcross(sumByChannel(x), tf.scalar(x.size / x.shape[axis]));
    const mean = tf.div(total, count);
    const deviation = tf.sub(x, byChannel(mean));
    // Summing the squares of x beside x would save an exchange, but cancels badly where the mean is large.
    const variance = tf.div(sumAcross(sumByChannel(tf.square(deviation)))[0], count);
    const inverseDeviation = tf.rsqrt(tf.add(variance, layer.epsilon));
    const factor = byChannel(tf.mul(gamma, inverseDeviation));
    moveAverage(layer.movingMean, mean, layer.momentum);
    moveAverage(layer.movingVariance, variance, layer.momentum);
    save([deviation, inverseDeviation, factor, count]);
    return {
      value: tf.add(tf.mul(deviation, factor), byChannel(beta)),
      gradFunc: (dy: tf.Tensor, [deviation, inverseDeviation, factor, count]: tf.Tensor[]) => {
        const [ownSum, ownMoment] = [sumByChannel(dy), sumByChannel(tf.mul(dy, deviation))];
        const [sum, moment] = sumAcross(ownSum, ownMoment);
        const shift = byChannel(tf.div(sum, count));
        const slope = byChannel(tf.mul(tf.div(moment, count), tf.square(inverseDeviation)));
        const dx = tf.mul(tf.sub(tf.sub(dy, shift), tf.mul(deviation, slope)), factor);
        // Weight gradients are summed over executors later, so gamma and beta get only the local sums.
        return [dx, tf.mul(ownMoment, inverseDeviation), ownSum];
      },
    };
  })(input, scale, offset);
}

/** Runs `body` with `normalise` replacing the layer's own code in training. A recorder must be active. */
export function withGlobalBatchNormalisation<R>(body: () => R): R {
  const prototype = prototypeOfLayer<BatchNormalizationLayer>('BatchNormalization');
  const original = prototype.call;
  const call: typeof original = function (this: BatchNormalizationLayer, inputs, kwargs) {
    const { gamma, beta } = this;
    const [x, ...others] = [inputs].flat();
    // Inputs that tfjs rejects still raise tfjs's error, so that all engines accept the same models.
    const runsInTfjs = gamma && beta && others.length === 0 && x.rank <= MAX_TFJS_RANK;
    if (!kwargs.training || !runsInTfjs) return original.call(this, inputs, kwargs);
    return tf.tidy(() => normalise(this, tf.cast(x, 'float32'), gamma.read(), beta.read()));
  };
  return withOverrides(prototype, { call }, body);
}
