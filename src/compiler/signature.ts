/** Reads a model's signature from its layers: inputs, outputs, labels and weights. */

import * as tf from '@tensorflow/tfjs';
import { weightsOf } from '../model/layers.ts';
import { SPARSE_LOSS } from '../model/losses.ts';
import { elementCount } from '../plan/shapes.ts';
import type { Signature, TensorSlot, WeightRole, WeightSlot } from '../plan/signature.ts';
import type { CompileRequest, InputIds, RoundedIds } from './request.ts';

export type TensorSlots = Omit<Signature, 'weights'>;
type SlotRequest = Pick<CompileRequest, 'model' | 'losses' | 'inputShapes' | 'labelShapes' | 'folds'>;

const FOLD: TensorSlot = { name: 'fold', dtype: 'int32', shape: [1] };

const isFixed = (shape: tf.Shape): shape is number[] => shape.every((length) => length !== null);

function inputSlots({ model, inputShapes }: SlotRequest): TensorSlot[] {
  return model.inputs.map((input, i) => {
    const name = model.inputNames[i];
    const declared = input.shape.slice(1);
    const shape = isFixed(declared) ? declared : inputShapes?.[i];
    if (!shape) {
      throw new TypeError(
        `Input "${name}" has shape ${JSON.stringify(declared)}, which leaves a length open. ` +
          'Give the model a fixed input shape, and pad or truncate the rows to it.',
      );
    }
    return { name, dtype: input.dtype === 'float32' ? 'float32' : 'int32', shape };
  });
}

/** If an output shape has an unknown length, the only way to find it is to run the model. */
function outputShapes(model: tf.LayersModel, inputs: readonly TensorSlot[]): number[][] {
  const declared = model.outputs.map((output) => output.shape.slice(1));
  if (declared.every(isFixed)) return declared;
  return tf.tidy(() => {
    const zeros = inputs.map(({ shape, dtype }) => tf.zeros([1, ...shape], dtype));
    return [model.call(zeros, { training: false })].flat().map((output) => output.shape.slice(1));
  });
}

export function tensorSlots(request: SlotRequest): TensorSlots {
  const { model, losses = [], labelShapes, folds } = request;
  const inputs = inputSlots(request);
  const outputs = outputShapes(model, inputs).map(
    (shape, i): TensorSlot => ({ name: model.outputNames[i], dtype: 'float32', shape }),
  );
  const labels = losses.map((loss, i): TensorSlot => {
    const output = outputs[i];
    if (loss === SPARSE_LOSS) return { ...output, dtype: 'int32', shape: [...output.shape.slice(0, -1), 1] };
    return { ...output, shape: (typeof loss === 'function' ? labelShapes?.[i] : undefined) ?? output.shape };
  });
  if (folds === undefined) return { inputs, outputs, labels };
  return { inputs: folds > 1 ? [...inputs, FOLD] : inputs, outputs, labels, folds };
}

const ROLE_ORDER: readonly WeightRole[] = ['dense', 'sparse', 'state', 'frozen'];

export function weightSlots(model: tf.LayersModel, roleOf: (index: number) => WeightRole): WeightSlot[] {
  const slots = weightsOf(model).map((weight, index) => {
    const { shape } = weight.read();
    return { name: weight.originalName, shape, role: roleOf(index), offset: 0, size: elementCount(shape) };
  });
  let offset = 0;
  for (const slot of slots.toSorted((a, b) => ROLE_ORDER.indexOf(a.role) - ROLE_ORDER.indexOf(b.role))) {
    slot.offset = offset;
    offset += slot.size;
  }
  return slots;
}

const REARRANGING_LAYERS = new Set(['Concatenate', 'Flatten', 'Permute', 'RepeatVector', 'Reshape']);

function embeddingsReached(model: tf.LayersModel, tensor: tf.SymbolicTensor): InputIds[] {
  return model.layers.flatMap((layer) =>
    layer.inboundNodes.flatMap(({ inputTensors, outputTensors }) => {
      const position = inputTensors.indexOf(tensor);
      if (position < 0) return [];
      if (layer instanceof tf.LayersModel) return embeddingsReached(layer, layer.inputs[position]);
      const inner = layer.getClassName() === 'TimeDistributed' ? (Reflect.get(layer, 'layer') as typeof layer) : layer;
      if (inner.getClassName() === 'Embedding') return [{ count: inner.weights[0].read().shape[0], owner: layer.name }];
      return REARRANGING_LAYERS.has(layer.getClassName()) ? embeddingsReached(model, outputTensors[0]) : [];
    }),
  );
}

/** For each input, the smallest embedding table in which all its values are looked up. */
export function inputIdsOf(model: tf.LayersModel): (InputIds | undefined)[] {
  return model.inputs.map((input) => embeddingsReached(model, input).sort((a, b) => a.count - b.count)[0]);
}

const FLOAT32_MAX_EXACT_INTEGER = 2 ** 24;

/** tfjs casts each tensor between two layers to its declared type, and declares every layer's output float32. */
function roundedIdsReached(model: tf.LayersModel, start: tf.SymbolicTensor, before?: string): RoundedIds[] {
  const reached = new Map([[start, start.dtype === 'float32' ? (before ?? start.sourceLayer.name) : before]]);
  const found: RoundedIds[] = [];
  const nodes = model.layers.flatMap(({ inboundNodes }) => inboundNodes);
  for (const [tensor, through] of reached) {
    for (const { outboundLayer: layer, inputTensors, outputTensors } of nodes) {
      const position = inputTensors.indexOf(tensor);
      if (position < 0 || outputTensors.includes(tensor)) continue;
      const count = Math.max(0, ...layer.weights.map((weight) => weight.read().shape[0] ?? 0));
      if (layer instanceof tf.LayersModel) found.push(...roundedIdsReached(layer, layer.inputs[position], through));
      else if (through && count > FLOAT32_MAX_EXACT_INTEGER + 1) found.push({ count, owner: layer.name, through });
      // The output of a layer with weights no longer holds ids.
      if (layer.weights.length === 0) for (const output of outputTensors) reached.set(output, through ?? layer.name);
    }
  }
  return found;
}

export function roundedIdsOf(model: tf.LayersModel): (RoundedIds | undefined)[] {
  const hasLargeTable = weightsOf(model).some((weight) => weight.read().shape[0] > FLOAT32_MAX_EXACT_INTEGER + 1);
  return model.inputs.map((input) => (hasLargeTable ? roundedIdsReached(model, input)[0] : undefined));
}
