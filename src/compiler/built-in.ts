/** Tells layers that run only tfjs's code from those with custom code in them. */
import * as tf from '@tensorflow/tfjs';
import { hasBuiltInClass } from '../model/built-in-classes.ts';

type Layer = tf.layers.Layer;

/** `part` is an activation, a regulariser or a constraint. */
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
export function partsOfLayer(layer: Layer): object[] {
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

/** Whether a layer, not counting its sublayers, runs only tfjs's code. False when in doubt. */
export function isBuiltIn(layer: Layer): boolean {
  return (
    hasBuiltInClass(layer) &&
    !hasOwnCode(layer) &&
    !hasAddedLoss(layer) &&
    partsOfLayer(layer).every((part) => isBuiltInPart(part) && !hasOwnCode(part))
  );
}
