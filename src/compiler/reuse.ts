/** Caches a model's compiled programs for as long as tracing it again is certain to give the same result. */
import * as tf from '@tensorflow/tfjs';
import { layersOf, weightsOf } from '../model/layers.ts';
import { isBuiltIn, partsOfLayer } from './built-in.ts';
import type { Compiled, CompileRequest } from './request.ts';

/** Enough for fitting, evaluating and predicting, each at a few lengths of a variable-length input. */
const MOST_KEPT = 8;

interface Kept {
  readonly settings: readonly unknown[];
  readonly byRequest: Map<string, Compiled>;
}

const kept = new WeakMap<tf.LayersModel, Kept>();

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

function keptFor(model: tf.LayersModel): Map<string, Compiled> {
  const settings = settingsOf(model);
  const earlier = kept.get(model);
  if (
    earlier?.settings.length === settings.length &&
    settings.every((item, i) => Object.is(item, earlier.settings[i]))
  ) {
    return earlier.byRequest;
  }
  const byRequest = new Map<string, Compiled>();
  kept.set(model, { settings, byRequest });
  return byRequest;
}

/** The program that was compiled for an equal request, if the model has not changed since. */
export function recall(request: CompileRequest): Compiled | undefined {
  const key = keyOf(request);
  return key === undefined ? undefined : keptFor(request.model).get(key);
}

export function remember(request: CompileRequest, compiled: Compiled): Compiled {
  const key = keyOf(request);
  if (key === undefined) return compiled;
  const byRequest = keptFor(request.model).set(key, compiled);
  const [oldest] = byRequest.keys();
  if (byRequest.size > MOST_KEPT) byRequest.delete(oldest);
  return compiled;
}
