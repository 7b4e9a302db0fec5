/** Checks of the model and its losses that apply on every engine. */

import * as tf from '@tensorflow/tfjs';
import { layersOf } from '../model/layers.ts';
import { LOSS_NAMES } from '../model/losses.ts';
import { hasStepAxes } from '../model/objective.ts';
import { closestName } from '../options/closest-name.ts';
import type { TensorSlot } from '../plan/signature.ts';
import type { CompileRequest } from './request.ts';
import type { TensorSlots } from './signature.ts';

export function checkStateless(model: tf.LayersModel): void {
  const stateful = layersOf(model).find((layer) => !(layer instanceof tf.LayersModel) && layer.stateful);
  if (stateful) {
    throw new TypeError(
      `Layer "${stateful.name}" is stateful: it carries each row's state into the next batch, but batches are ` +
        'shuffled and shared among executors. Set stateful to false, and put each whole sequence in one row.',
    );
  }
}

export function checkLosses({ model, mode, losses = [], lossWeights }: CompileRequest): void {
  const count = model.outputs.length;
  if ((mode === 'train' || losses.length > 0) && losses.length !== count) {
    throw new TypeError(`The model has ${count} outputs, and needs a loss for each, but got ${losses.length}.`);
  }
  if (losses.length > 0 && lossWeights && lossWeights.length !== count) {
    throw new TypeError(`The model has ${count} outputs, but lossWeights has ${lossWeights.length} entries.`);
  }
  for (const loss of losses) {
    if (typeof loss !== 'string' || LOSS_NAMES.includes(loss)) continue;
    const suggestion = closestName(loss, LOSS_NAMES);
    const advice = suggestion ? `Did you mean "${suggestion}"?` : `The names are ${LOSS_NAMES.join(', ')}.`;
    throw new TypeError(`Unknown loss "${loss}". ${advice}`);
  }
}

const SAMPLE_ROWS = 3;
const sample = ({ shape }: TensorSlot): tf.Tensor => tf.fill([SAMPLE_ROWS, ...shape], 0.5);

export function checkLossesPerRow(request: CompileRequest, { outputs, labels }: TensorSlots): void {
  for (const [i, loss] of (request.losses ?? []).entries()) {
    if (typeof loss === 'string' || tf.tidy(() => loss(sample(labels[i]), sample(outputs[i])).shape[0]) === SAMPLE_ROWS)
      continue;
    throw new TypeError(
      `The loss of output "${outputs[i].name}" returns one number for the whole batch, so sample and class weights ` +
        'cannot apply to it. Return one value for each row: reduce with mean(-1), or pass tf.Reduction.NONE.',
    );
  }
}

/** Warns of losses that reduce over the steps themselves. They are allowed, since they may do their own masking. */
export function unmaskableLossWarnings(
  { losses = [] }: CompileRequest,
  { outputs, labels, masks = [] }: TensorSlots,
): string[] {
  return masks.flatMap(({ output, label }) => {
    const loss = losses[output];
    if (typeof loss === 'string') return [];
    const steps = [SAMPLE_ROWS, ...labels[label].shape];
    if (tf.tidy(() => hasStepAxes(loss(sample(labels[output]), sample(outputs[output])), steps))) return [];
    return (
      `The loss of output "${outputs[output].name}" reduces over the steps itself, so padding cannot be left out ` +
      'of it. Return one value for each step: reduce with mean(-1), or pass tf.Reduction.NONE.'
    );
  });
}
