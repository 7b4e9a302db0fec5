import * as tf from '@tensorflow/tfjs';
import type { Signature, WeightSlot } from '../plan/signature.ts';
import { variableOf, weightsOf } from './layers.ts';

/** Pairs weights by order, because tfjs's generated names differ between instances of a model. */
export function pairWeights(model: tf.LayersModel, signature: Signature): [tf.Variable, WeightSlot][] {
  const variables = weightsOf(model).map(variableOf);
  const describe = (list: readonly { shape: readonly number[] }[]): string =>
    JSON.stringify(list.map(({ shape }) => shape));
  if (describe(variables) !== describe(signature.weights)) {
    throw new Error(
      `The model has weights of shapes ${describe(variables)}, but the program was compiled for ` +
        `${describe(signature.weights)}. A custom layer's getConfig() must return all its constructor options.`,
    );
  }
  return variables.map((variable, i) => [variable, signature.weights[i]]);
}

export function copyValues(model: tf.LayersModel, signature: Signature): Float32Array[] {
  return pairWeights(model, signature).map(([variable]) => new Float32Array(variable.dataSync()));
}

/** The variables that differ bitwise from `weights`, each with the values that it should have. */
export function differingVariables(
  model: tf.LayersModel,
  signature: Signature,
  weights: readonly { readonly values: Float32Array }[],
): [tf.Variable, Float32Array][] {
  const bytesOf = (view: ArrayBufferView): Buffer => Buffer.from(view.buffer, view.byteOffset, view.byteLength);
  return pairWeights(model, signature).flatMap(([variable], index): [tf.Variable, Float32Array][] => {
    const [held, { values }] = [variable.dataSync(), weights[index]];
    const floats = held instanceof Float32Array ? held : new Float32Array(held);
    return bytesOf(floats).equals(bytesOf(values)) ? [] : [[variable, values]];
  });
}

/** Assigns to the variable itself: a layer's own `setWeights` would apply constraints and so change the bits. */
export function assignCopy(variable: tf.Variable, values: Float32Array): void {
  tf.tidy(() => variable.assign(tf.tensor(values.slice(), variable.shape, variable.dtype)));
}

export function assignWeights(model: tf.LayersModel, signature: Signature, source: Float32Array): void {
  for (const [variable, { offset, size }] of pairWeights(model, signature)) {
    assignCopy(variable, source.subarray(offset, offset + size));
  }
}
