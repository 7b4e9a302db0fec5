import type * as tf from '@tensorflow/tfjs';
import { pairWeights } from '../../src/model/weights.ts';
import type { Signature } from '../../src/plan/signature.ts';

export { assignWeights as writeWeights } from '../../src/model/weights.ts';

/** Copies the model's weights into the flat vector. */
export function readWeights(model: tf.LayersModel, signature: Signature, target: Float32Array): void {
  for (const [variable, { offset }] of pairWeights(model, signature)) target.set(variable.dataSync(), offset);
}
