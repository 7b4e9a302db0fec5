import type * as tf from '@tensorflow/tfjs';
import { pairWeights } from '../model/weights.ts';
import type { Signature } from '../plan/signature.ts';

export { assignWeights as writeWeights } from '../model/weights.ts';

/** Copies the model's weights into the flat vector. */
export function readWeights(model: tf.LayersModel, signature: Signature, target: Float32Array): void {
  for (const [variable, { offset }] of pairWeights(model, signature)) target.set(variable.dataSync(), offset);
}
