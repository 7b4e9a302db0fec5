/**
 * Access to tfjs's own layer classes. tfjs exports a factory for each layer, but few of the classes and none of their
 * fields.
 */
import * as tf from '@tensorflow/tfjs';

type Layer = tf.layers.Layer;

const factories = new Map(Object.entries(tf.layers).map(([name, make]) => [name.toLowerCase(), make]));
const verdicts = new WeakMap<object, boolean>([
  [tf.LayersModel, true],
  [tf.Sequential, true],
]);

function isMadeByFactory(layer: Layer): boolean {
  const make = factories.get(layer.getClassName().toLowerCase()) as (config: object) => Layer;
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
  if (!verdicts.has(layer.constructor)) verdicts.set(layer.constructor, isMadeByFactory(layer));
  return verdicts.get(layer.constructor) === true;
}
