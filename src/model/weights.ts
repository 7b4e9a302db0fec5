import * as tf from '@tensorflow/tfjs';
import type { Signature, WeightSlot } from '../plan/signature.ts';
import { variableOf, weightsOf } from './layers.ts';

/** Pairs by order, because the names that tfjs makes up differ from one instance of a model to the next. */
export function pairWeights(model: tf.LayersModel, signature: Signature): [tf.Variable, WeightSlot][] {
  const variables = weightsOf(model).map(variableOf);
  const describe = (list: readonly { shape: readonly number[] }[]): string =>
    JSON.stringify(list.map(({ shape }) => shape));
  if (describe(variables) !== describe(signature.weights)) {
    throw new Error(
      `The model has weights of shapes ${describe(variables)}, but the program was compiled for ` +
        `${describe(signature.weights)}. A custom layer's getConfig() must return all that its constructor needs.`,
    );
  }
  return variables.map((variable, i) => [variable, signature.weights[i]]);
}

/** Assigns to the variables themselves: a layer's own `setWeights` would apply constraints and so change the bits. */
export function assignWeights(model: tf.LayersModel, signature: Signature, source: Float32Array): void {
  for (const [variable, { offset, size }] of pairWeights(model, signature)) {
    const values = source.slice(offset, offset + size);
    tf.tidy(() => variable.assign(tf.tensor(values, variable.shape, variable.dtype)));
  }
}
