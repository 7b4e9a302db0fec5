/** Caches a model's compiled programs for as long as tracing it again is certain to give the same result. */
import * as tf from '@tensorflow/tfjs';
import { hasBuiltInClass } from '../model/built-in-classes.ts';
import { layersOf, weightsOf } from '../model/layers.ts';
import type { Compiled, CompileRequest } from './request.ts';

type Layer = tf.layers.Layer;

/** Enough for fitting, evaluating and predicting, each at a few lengths of a variable-length input. */
const MAX_CACHED = 8;

interface ModelCache {
  readonly settings: readonly unknown[];
  readonly byRequest: Map<string, Compiled>;
}

const caches = new WeakMap<tf.LayersModel, ModelCache>();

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
function partsOfLayer(layer: Layer): object[] {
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
function isBuiltIn(layer: Layer): boolean {
  return (
    hasBuiltInClass(layer) &&
    !hasOwnCode(layer) &&
    !hasAddedLoss(layer) &&
    partsOfLayer(layer).every((part) => isBuiltInPart(part) && !hasOwnCode(part))
  );
}

/** Everything that built-in layers read while they are traced. `getConfig` omits some of it. */
function settingsOf(model: tf.LayersModel): unknown[] {
  const fieldsOf = (layer: tf.layers.Layer): unknown[] =>
    layer instanceof tf.LayersModel
      ? [layer, layer.trainable, layer.layers, layer.outputs]
      : [layer, ...partsOfLayer(layer)].map((owner) => [owner, Object.entries(owner)]);
  const weights = weightsOf(model).map((weight) => [weight, weight.trainable, weight.constraint]);
  return [layersOf(model).map(fieldsOf), weights].flat(Number.MAX_SAFE_INTEGER as 1);
}

/** Undefined when the request involves custom code, which may read anything. */
function keyOf({ model, frozen, ...options }: CompileRequest): string | undefined {
  const hasNamedLosses = (options.losses ?? []).every((loss) => typeof loss === 'string');
  if (!hasNamedLosses || options.passes || !layersOf(model).every(isBuiltIn)) return undefined;
  return JSON.stringify([options, [...(frozen ?? [])]]);
}

function cacheFor(model: tf.LayersModel): Map<string, Compiled> {
  const settings = settingsOf(model);
  const earlier = caches.get(model);
  const isCurrent = (cached: readonly unknown[]): boolean =>
    cached.length === settings.length && settings.every((item, i) => Object.is(item, cached[i]));
  if (earlier && isCurrent(earlier.settings)) return earlier.byRequest;
  const byRequest = new Map<string, Compiled>();
  caches.set(model, { settings, byRequest });
  return byRequest;
}

/** The program that was compiled for an equal request, if the model has not changed since. */
export function cachedProgram(request: CompileRequest): Compiled | undefined {
  const key = keyOf(request);
  return key === undefined ? undefined : cacheFor(request.model).get(key);
}

export function cacheProgram(request: CompileRequest, compiled: Compiled): Compiled {
  const key = keyOf(request);
  if (key === undefined) return compiled;
  const byRequest = cacheFor(request.model).set(key, compiled);
  const [oldest] = byRequest.keys();
  if (byRequest.size > MAX_CACHED) byRequest.delete(oldest);
  return compiled;
}
