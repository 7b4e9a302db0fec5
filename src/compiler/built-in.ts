/**
 * Tells tfjs's own layers from custom code. It exports few of its classes, and a custom class may be registered under
 * the name of one, so each is compared with what tfjs's factory makes.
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

function hasBuiltInClass(layer: Layer): boolean {
  if (!verdicts.has(layer.constructor)) verdicts.set(layer.constructor, isMadeByFactory(layer));
  return verdicts.get(layer.constructor) === true;
}

/** An activation, a regulariser or a constraint. */
function isBuiltInPart(part: object): boolean {
  const { activation } = tf.layers.activation({ name: 'probe', activation: 'linear' }) as Layer & {
    activation: object;
  };
  const { constraints, regularizers } = tf;
  const others = [constraints.maxNorm({}), constraints.minMaxNorm({}), constraints.nonNeg(), constraints.unitNorm({})];
  return (
    // The base class of activations is not exported, so only tfjs's own extend it.
    Object.getPrototypeOf(part.constructor) === Object.getPrototypeOf(activation.constructor) ||
    [...others, regularizers.l2()].some((known) => known.constructor === part.constructor)
  );
}

const hasOwnCode = (owner: object): boolean => Object.values(owner).some((field) => typeof field === 'function');

/** The activations, regularisers and constraints of a layer. */
export function partsOf(layer: Layer): object[] {
  if (layer instanceof tf.LayersModel) return [];
  return Object.entries(layer).flatMap(([key, field]) => {
    const isPart = field instanceof tf.serialization.Serializable && !(field instanceof tf.layers.Layer);
    return isPart && !/initializer$/i.test(key) ? [field] : [];
  });
}

/** tfjs adds one loss for each regularised weight. Any further one came from `addLoss`. */
function hasAddedLoss(layer: Layer): boolean {
  const regularised = Object.entries(layer).filter(
    ([key, field]) => field && key.endsWith('Regularizer') && Reflect.get(layer, key.replace('Regularizer', '')),
  );
  return Reflect.get(layer, '_losses').length > regularised.length;
}

/** Whether a layer, leaving aside those inside it, runs only tfjs's code. In doubt, false. */
export function isBuiltIn(layer: Layer): boolean {
  return (
    hasBuiltInClass(layer) &&
    !hasOwnCode(layer) &&
    !hasAddedLoss(layer) &&
    partsOf(layer).every((part) => isBuiltInPart(part) && !hasOwnCode(part))
  );
}
