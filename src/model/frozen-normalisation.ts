/**
 * As in Keras, a frozen batch normalisation uses its moving statistics and does not update them. tfjs's layer always
 * uses batch statistics in training, so later layers would learn from values that they never see in inference.
 */

import * as tf from '@tensorflow/tfjs';
import { type BatchNormalizationLayer, prototypeOfLayer } from './built-in-classes.ts';
import { layersOf } from './layers.ts';
import { withOverrides } from './override.ts';

type Normalisation = tf.layers.Layer & BatchNormalizationLayer;

export function normalisationsOf(root: tf.layers.Layer): Normalisation[] {
  const prototype = prototypeOfLayer<object>('BatchNormalization');
  return layersOf(root).filter(
    (layer): layer is Normalisation => layer instanceof prototype.constructor && layer.built,
  );
}

/** `frozenNames` are weights that stay unchanged whatever the layers' own flags say. */
export function frozenNormalisations(model: tf.LayersModel, frozenNames?: ReadonlySet<string>): Normalisation[] {
  const frozenParts = layersOf(model).filter((layer) => layer.trainable === false);
  const byFlag = new Set(frozenParts.flatMap(normalisationsOf));
  return normalisationsOf(model).filter((layer) => {
    const learnt = [layer.gamma, layer.beta].filter((weight) => weight !== undefined);
    return (
      byFlag.has(layer) ||
      // Freezing a model marks only the weights of its layers, and those layers may since have gone into another model.
      (learnt.length > 0 && learnt.every(({ trainable }) => !trainable)) ||
      statisticsOf(layer).some(({ originalName }) => frozenNames?.has(originalName))
    );
  });
}

export function statisticsOf({ movingMean, movingVariance }: BatchNormalizationLayer): tf.LayerVariable[] {
  return [movingMean, movingVariance];
}

function infer(layer: Normalisation, call: Normalisation['call'], inputs: tf.Tensor | tf.Tensor[]): tf.Tensor {
  // tfjs cannot differentiate the kernel unless it has both a scale and an offset.
  const filled = (value: number) => ({ read: () => tf.fill(layer.movingMean.read().shape, value) }) as tf.LayerVariable;
  const { gamma = filled(1), beta = filled(0) } = layer;
  const complete = Object.create(layer, Object.getOwnPropertyDescriptors({ gamma, beta, scale: true, center: true }));
  return call.call(complete, inputs, { training: false }) as tf.Tensor;
}

/** Runs `body` with these layers in inference mode. */
export function withFrozenNormalisations<R>(layers: readonly tf.layers.Layer[], body: () => R): R {
  const frozen = new Set(layers);
  if (frozen.size === 0) return body();
  const prototype = prototypeOfLayer<BatchNormalizationLayer>('BatchNormalization');
  const original = prototype.call;
  function call(this: Normalisation, ...[inputs, kwargs]: Parameters<typeof original>): tf.Tensor {
    return frozen.has(this) ? infer(this, original, inputs) : original.call(this, inputs, kwargs);
  }
  return withOverrides(prototype, { call }, body);
}
