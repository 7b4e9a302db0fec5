/** Access to tfjs's layer classes. tfjs exports a factory for each, but few of the classes and none of their fields. */
import * as tf from '@tensorflow/tfjs';

type Layer = tf.layers.Layer;

export interface ConvolutionLayer {
  readonly kernelSize: readonly number[];
  readonly strides: readonly number[];
  readonly dilationRate: readonly number[];
  readonly padding: 'valid' | 'same' | 'causal';
  readonly dataFormat: 'channelsFirst' | 'channelsLast';
  readonly kernel: tf.LayerVariable;
  readonly bias: tf.LayerVariable | null;
  readonly activation: { apply(x: tf.Tensor): tf.Tensor };
  call(inputs: tf.Tensor | tf.Tensor[], kwargs: object): tf.Tensor;
  computeOutputShape(inputShape: tf.Shape): tf.Shape;
}

export interface BatchNormalizationLayer {
  readonly axis: number;
  readonly momentum: number;
  readonly epsilon: number;
  readonly gamma?: tf.LayerVariable;
  readonly beta?: tf.LayerVariable;
  readonly movingMean: tf.LayerVariable;
  readonly movingVariance: tf.LayerVariable;
  call(inputs: tf.Tensor | tf.Tensor[], kwargs: { training?: boolean }): tf.Tensor;
}

export function prototypeOfLayer<Members>(className: string): Members {
  const [layerClass] = tf.serialization.SerializationMap.getMap().classNameMap[className];
  return layerClass.prototype;
}

/** Keyed by class name in lower case. Unlike tfjs's registry, this never holds a user's class of the same name. */
export const LAYER_FACTORIES = new Map(Object.entries(tf.layers).map(([name, make]) => [name.toLowerCase(), make]));
const isBuiltInByClass = new WeakMap<object, boolean>([
  [tf.LayersModel, true],
  [tf.Sequential, true],
]);

/** A custom class may be registered under a built-in name, so compare with what tfjs's factory creates. */
function isMadeByFactory(layer: Layer): boolean {
  const make = LAYER_FACTORIES.get(layer.getClassName().toLowerCase()) as (config: object) => Layer;
  try {
    const parts = Object.entries(layer).filter(([key]) => ['layer', 'cell', 'cells'].includes(key));
    const isRecurrentWithOwnCell = layer instanceof tf.layers.RNN && layer.getClassName() !== 'RNN';
    const config = { ...layer.getConfig(), ...(!isRecurrentWithOwnCell && Object.fromEntries(parts)) };
    return make(config).constructor === layer.constructor;
  } catch {
    return false;
  }
}

export function hasBuiltInClass(layer: Layer): boolean {
  if (!isBuiltInByClass.has(layer.constructor)) isBuiltInByClass.set(layer.constructor, isMadeByFactory(layer));
  return isBuiltInByClass.get(layer.constructor) === true;
}
