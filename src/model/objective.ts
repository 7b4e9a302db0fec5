/** What a step computes, in tfjs. The eager engine runs this code and the compiler traces it, so the two agree. */

import * as tf from '@tensorflow/tfjs';
import type { StepMask } from '../plan/signature.ts';
import { withFrozenNormalisations } from './frozen-normalisation.ts';
import { withGradientOverrides } from './gradients.ts';
import { resetDropoutMasks } from './layers.ts';
import type { LossFunction } from './losses.ts';
import { meanPrediction, memberLosses, runMembers } from './members.ts';

export interface Objective {
  readonly model: tf.LayersModel;
  /** One for each output, or none. */
  readonly losses: readonly LossFunction[];
  readonly lossWeights?: readonly number[];
  readonly masks?: readonly StepMask[];
  /** Set for an ensemble whose members each have a loss. */
  readonly folds?: number;
  /** The batch normalisations that use their moving statistics in training too. */
  readonly frozenNormalisations?: readonly tf.layers.Layer[];
}

export interface TensorBatch {
  readonly inputs: readonly tf.Tensor[];
  readonly labels: readonly tf.Tensor[];
}

export interface TrainingBatch extends TensorBatch {
  readonly rowWeights: tf.Tensor;
  readonly penaltyScale: tf.Tensor;
}

function runModel(model: tf.LayersModel, inputs: readonly tf.Tensor[], training: boolean): tf.Tensor[] {
  resetDropoutMasks(model);
  try {
    // Layers mutate the kwargs object that they share, so pass exactly what tfjs's fit and predict do.
    const shared = training ? { training } : undefined;
    return [model.call([...inputs], shared as never)].flat().map((output) => asFloat(output));
  } finally {
    resetDropoutMasks(model);
  }
}

/** The model's outputs, and each row's loss if the objective has losses. */
export function runForward(
  objective: Objective,
  batch: TensorBatch,
  training: boolean,
): { outputs: tf.Tensor[]; losses?: tf.Tensor } {
  const { model, losses, lossWeights, folds, frozenNormalisations = [] } = objective;
  const run = (inputs: readonly tf.Tensor[]): tf.Tensor[] =>
    withFrozenNormalisations(training ? frozenNormalisations : [], () => runModel(model, inputs, training));
  const members = folds === undefined ? undefined : runMembers(model, folds, batch.inputs, run);
  const outputs = members ? [meanPrediction(members)] : run(batch.inputs);
  if (losses.length === 0) return { outputs };
  if (!members || !training) return { outputs, losses: rowLosses(objective, batch, outputs) };
  return { outputs, losses: tf.mul(memberLosses(members, asFloat(batch.labels[0]), losses[0]), lossWeights?.[0] ?? 1) };
}

function asFloat(tensor: tf.Tensor): tf.Tensor {
  return tensor.dtype === 'float32' ? tensor : tf.cast(tensor, 'float32');
}

/** A loss that is one number for the whole batch counts as the loss of each row, which is exact for a mean. */
function perRow(loss: tf.Tensor, rows: number): tf.Tensor {
  if (loss.shape[0] !== rows) return tf.mul(tf.mean(loss), tf.ones([rows]));
  return loss.rank === 1 ? loss : tf.mean(tf.reshape(loss, [rows, -1]), 1);
}

export function hasStepAxes(loss: tf.Tensor, steps: readonly number[]): boolean {
  return steps.every((length, axis) => loss.shape[axis] === length);
}

function overSteps(loss: tf.Tensor, weights: tf.Tensor): tf.Tensor {
  const [rows] = weights.shape;
  const steps = weights.size / rows;
  const each = loss.size === weights.size ? loss : tf.mean(tf.reshape(loss, [rows, steps, -1]), 2);
  return tf.sum(tf.mul(tf.reshape(each, [rows, steps]), tf.reshape(weights, [rows, steps])), 1);
}

/** Each row's loss, weighted over the outputs. */
function rowLosses(
  { losses, lossWeights, masks }: Objective,
  { labels }: TensorBatch,
  outputs: tf.Tensor[],
): tf.Tensor {
  const terms = losses.map((lossOf, i) => {
    const loss = lossOf(asFloat(labels[i]), outputs[i]);
    if (!(loss instanceof tf.Tensor))
      throw new TypeError(`A loss function must return a tensor, but returned ${loss}.`);
    const mask = masks?.find(({ output }) => output === i);
    const weights = mask && labels[mask.label];
    const term =
      weights && hasStepAxes(loss, weights.shape) ? overSteps(loss, weights) : perRow(loss, labels[i].shape[0]);
    return (lossWeights?.[i] ?? 1) === 1 ? term : tf.mul(term, lossWeights?.[i] ?? 1);
  });
  return terms.reduce((total, term) => tf.add(total, term));
}

/** Variables that the objective ignores get no gradient. The outputs are valid only during `onOutputs`. */
export function differentiate(
  objective: Objective,
  batch: TrainingBatch,
  variables: tf.Variable[],
  onOutputs: (outputs: tf.Tensor[]) => void,
): { value: tf.Tensor; grads: (tf.Tensor | undefined)[] } {
  const engine = tf.engine();
  const total = (): tf.Tensor => {
    const { outputs, losses } = runForward(objective, batch, true);
    onOutputs(outputs);
    const loss = tf.sum(tf.mul(losses as tf.Tensor, batch.rowWeights));
    const penalties = objective.model.calculateLosses();
    if (penalties.length === 0) return loss;
    const penalty = penalties.reduce((sum, term) => tf.add(sum, term));
    return tf.add(loss, tf.mul(tf.reshape(penalty, []), batch.penaltyScale));
  };
  try {
    return withGradientOverrides(() => engine.gradients(total, variables, undefined, true));
  } catch (error) {
    // tfjs frees what it saved for the backward pass only when that pass succeeds.
    for (const node of engine.state.activeTape ?? []) tf.dispose(node.saved);
    throw error;
  }
}
