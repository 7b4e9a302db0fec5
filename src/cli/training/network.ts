/** Builds a job's list of layers into a model, between the encoder's inputs and an output that suits the task. */

import { z } from 'zod';
import type { TabularEncoder } from '../../index.ts';
import { closestName } from '../../options/closest-name.ts';
import { atJobKey, JobError, type KeyPath } from '../job/error.ts';
import type { PartSpec } from '../job/format.ts';
import { type Catalogue, makeParts } from '../job/part.ts';
import { tf } from './tensorflow.ts';

type Layer = tf.layers.Layer;

const MAX_EMBEDDING_WIDTH = 32;

/** The functions of `tf.layers`, by name. */
export function layerCatalogue(): Catalogue<Layer> {
  const factories = Object.entries(tf.layers).filter(([name]) => /^[a-z]/.test(name) && !/^input|Cells?$/.test(name));
  const entries = factories.map(([name, factory]) => {
    const make = (options: unknown, path: KeyPath): Layer =>
      makeLayer(name, factory as (options: object) => Layer, options ?? {}, path);
    // tfjs publishes no schema for a layer's options.
    return [name, { schema: z.looseObject({}), make }];
  });
  return { noun: 'layer', entries: Object.fromEntries(entries) };
}

/** tfjs ignores unknown options, so a proxy records which ones it reads, and the others are rejected. */
function makeLayer(
  name: string,
  factory: (options: object) => Layer,
  options: NonNullable<unknown>,
  path: KeyPath,
): Layer {
  if (typeof options !== 'object')
    throw new JobError(path, `${name} takes its options by name, as in "dense: { units: 64 }".`);
  const rate: unknown = Reflect.get(options, 'rate');
  if (/dropout/i.test(name) && !(typeof rate === 'number' && rate >= 0 && rate < 1)) {
    throw new JobError([...path, 'rate'], `${name} needs a "rate" of at least 0 and below 1, but it is ${rate}.`);
  }
  const read = new Set<string>();
  const watched = new Proxy(structuredClone(options), {
    get: (target, key) => {
      read.add(String(key));
      return Reflect.get(target, key);
    },
  });
  const layer = factory(watched);
  const unread = Object.keys(options).find((key) => !read.has(key));
  if (unread === undefined) return layer;
  const meant = closestName(unread, [...read]);
  throw new JobError(
    [...path, unread],
    `${name} has no option "${unread}".${meant ? ` Did you mean "${meant}"?` : ''}`,
  );
}

export function buildNetwork(encoder: TabularEncoder, parts: readonly PartSpec[], fromLogits = false): tf.LayersModel {
  const layers = makeParts(layerCatalogue(), parts, ['model']);
  const last = layers.at(-1);
  const hasOutput =
    last !== undefined && atJobKey(['model', layers.length - 1], () => isOutput(last, encoder, fromLogits));
  return connect(encoder, hasOutput ? layers : [...layers, outputLayer(encoder, fromLogits)]);
}

function connect({ inputs: encoded, target }: TabularEncoder, layers: readonly Layer[]): tf.LayersModel {
  const through = (tensor: tf.SymbolicTensor | tf.SymbolicTensor[], layer: Layer): tf.SymbolicTensor =>
    layer.apply(tensor) as tf.SymbolicTensor;
  // A column's own name may hold characters that tfjs refuses.
  const inputs = encoded.map(({ shape, dtype, name, vocabularySize }, index) =>
    tf.input({ name: vocabularySize ? `ids_${index}` : name, shape, dtype }),
  );
  const vectors = encoded.map(({ shape: [length], binCount, vocabularySize: inputDim }, index) => {
    if (binCount) return through(inputs[index], tf.layers.rescaling({ scale: 2 / binCount, offset: -1 }));
    if (inputDim === undefined) return inputs[index];
    const outputDim = Math.min(MAX_EMBEDDING_WIDTH, Math.ceil(Math.sqrt(inputDim)));
    const embedded = through(inputs[index], tf.layers.embedding({ inputDim, outputDim }));
    return through(embedded, length > 1 ? tf.layers.globalAveragePooling1d({}) : tf.layers.flatten());
  });
  const joined = vectors.length === 1 ? vectors[0] : through(vectors, tf.layers.concatenate());
  const output = layers.reduce(
    (tensor, layer, index) => atJobKey(['model', index], () => through(tensor, layer)),
    joined,
  );
  // The layers learn a standardised label, and the model still predicts in the label's own units.
  const outputs = target
    ? through(output, tf.layers.rescaling({ scale: target.deviation || 1, offset: target.mean }))
    : output;
  return tf.model({ inputs, outputs });
}

function outputLayer({ classes }: TabularEncoder, fromLogits: boolean): Layer {
  const units = classes.length > 2 ? classes.length : 1;
  return tf.layers.dense({ units, activation: outputActivation(classes.length, units, fromLogits) });
}

function outputActivation(classes: number, units: number, fromLogits: boolean): 'linear' | 'sigmoid' | 'softmax' {
  return classes === 0 || fromLogits ? 'linear' : units === 1 ? 'sigmoid' : 'softmax';
}

function isOutput(layer: Layer, { classes, labelCol }: TabularEncoder, fromLogits: boolean): boolean {
  if (layer.getClassName() !== 'Dense')
    return layer.getClassName() === 'Softmax' || layer.getConfig().activation === 'softmax';
  const { units, activation } = layer.getConfig() as { units: number; activation: string };
  const fits = units === classes.length || (units === 1 && classes.length <= 2);
  if (fits && activation === outputActivation(classes.length, units, fromLogits)) return true;
  if (activation !== 'softmax' && units > 1) return false;
  const task = classes.length > 0 ? `has ${classes.length} classes` : 'is a quantity';
  throw new Error(
    `"${labelCol}" ${task}, which an output of ${units} with ${activation} does not suit. Remove this layer, and the right one is added.`,
  );
}
