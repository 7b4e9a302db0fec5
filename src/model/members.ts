/**
 * An ensemble is a model whose last layer averages its members' predictions. Each member trains on its own loss. With
 * folds, the members are divided in order into one group per fold, and an extra last input gives each row's fold. The
 * group of that fold predicts the row but does not train on it.
 */
import * as tf from '@tensorflow/tfjs';
import type { LossFunction } from './losses.ts';
import { withOverrides } from './override.ts';

export interface MemberOutputs {
  /** [rows, members, outputs] */
  readonly predictions: tf.Tensor;
  /** [rows, members], with 1 for the members that hold the row out. Absent without folds. */
  readonly heldOut?: tf.Tensor;
  readonly folds: number;
}

export function runMembers(
  model: tf.LayersModel,
  folds: number,
  inputs: readonly tf.Tensor[],
  run: (inputs: readonly tf.Tensor[]) => tf.Tensor[],
): MemberOutputs {
  const identity = (given: tf.Tensor | tf.Tensor[]): tf.Tensor => [given].flat()[0];
  const [predictions] = withOverrides(model.outputs[0].sourceLayer, { call: identity }, () =>
    run(inputs.slice(0, model.inputs.length)),
  );
  if (folds === 1) return { predictions, folds };
  const members = predictions.shape[1] as number;
  const groups = Array.from({ length: members }, (_, member) => Math.floor((member * folds) / members));
  const fold = inputs[model.inputs.length];
  return { predictions, folds, heldOut: tf.cast(tf.equal(fold, tf.tensor1d(groups, 'int32')), 'float32') };
}

/** For each row, the mean prediction of the members that hold it out, or of all members without folds. */
export function meanPrediction({ predictions, heldOut, folds }: MemberOutputs): tf.Tensor {
  if (!heldOut) return tf.mean(predictions, 1);
  return tf.div(tf.sum(tf.mul(predictions, tf.expandDims(heldOut, 2)), 1), (predictions.shape[1] as number) / folds);
}

/** For each row, the mean loss of the members that learn from it. */
export function memberLosses(
  { predictions, heldOut, folds }: MemberOutputs,
  label: tf.Tensor,
  lossOf: LossFunction,
): tf.Tensor {
  const [rows, members, outputs] = predictions.shape;
  const labels = tf.reshape(tf.tile(tf.expandDims(label, 1), [1, members, 1]), [rows * members, -1]);
  const losses = tf.reshape(lossOf(labels, tf.reshape(predictions, [-1, outputs])), [rows, members]);
  if (!heldOut) return tf.mean(losses, 1);
  return tf.div(tf.sum(tf.mul(losses, tf.sub(1, heldOut)), 1), members - members / folds);
}
