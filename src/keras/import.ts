/** Builds a tfjs model from a Keras description and its weights. */
import * as tf from '@tensorflow/tfjs';
import { withOverrides } from '../model/override.ts';
import type { Config, KerasObject, KerasWeights } from './format.ts';
import { importModel } from './import-model.ts';
import { assignStored } from './import-weights.ts';
import { unwrapped } from './json.ts';

export interface KerasModel {
  readonly description: Config;
  readonly version: string;
  readonly weights: KerasWeights;
}

/** Allows for weights stored in the description itself, and lets a wrong shape be reported as a wrong shape. */
const SPARE_VALUES = 2 ** 22;

/** Stops a small file that declares huge layers from exhausting memory. */
function withinStoredSize<Result>(weights: KerasWeights, build: () => Result): Result {
  let room = [...weights.values()].reduce((total, { values }) => total + values.length, SPARE_VALUES);
  const prototype = tf.layers.Layer.prototype as unknown as { addWeight(...args: unknown[]): unknown };
  const add = prototype.addWeight;
  function addWeight(this: tf.layers.Layer, ...args: unknown[]): unknown {
    room -= tf.util.sizeFromShape(args[1] as number[]);
    if (!(room >= 0)) throw new RangeError(`layer "${this.name}" needs more weights than the file holds.`);
    return add.apply(this, args);
  }
  return withOverrides(prototype, { addWeight }, build);
}

export function modelFromKeras({ description, version, weights }: KerasModel): tf.LayersModel {
  const major = Number.parseInt(version, 10);
  if (major !== 2 && major !== 3)
    throw new Error(`it is from Keras ${version}, and shardfit reads those of Keras 2 and 3.`);
  const { model, wanted, warnings } = withinStoredSize(weights, () =>
    importModel(unwrapped(description) as KerasObject, major),
  );
  assignStored(wanted, weights);
  for (const warning of warnings) process.emitWarning(warning);
  return model;
}

/** The weights of a `model.json`, with any quantisation undone. */
export function storedWeightsOf({ weightData, weightSpecs = [] }: tf.io.ModelArtifacts): KerasWeights {
  const stored: KerasWeights = new Map();
  const names = new Set<string>();
  for (const { name } of weightSpecs) {
    if (names.has(name)) throw new Error(`it has two weights named "${name}". Load the .keras file instead.`);
    names.add(name);
  }
  tf.tidy(() => {
    for (const [name, tensor] of Object.entries(tf.io.decodeWeights(weightData ?? [], weightSpecs))) {
      stored.set(name, { shape: tensor.shape, values: Float32Array.from(tensor.dataSync()) });
    }
  });
  return stored;
}
