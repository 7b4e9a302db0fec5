/**
 * Finds which steps of a sequence output are padding. tfjs passes masks from layer to layer, but never to a loss. A
 * mask depends only on the model's inputs, so it is described in terms of them, and the unpadded steps can be counted
 * before a batch runs.
 */

import * as tf from '@tensorflow/tfjs';
import { zerosFor } from '../model/layers.ts';
import type { MaskSource, StepMask, TensorSlot } from '../plan/signature.ts';

type Layer = tf.layers.Layer;

/** A step is padding if any of `sources` marks it so. `rank` is the number of step axes. */
interface Mask {
  readonly sources: readonly MaskSource[];
  readonly rank: number;
  /** The first layer through which the mask could not be followed. */
  readonly lostAt?: string;
}

interface Flow {
  /** Set while the tensor holds the values of this model input, in their order. */
  readonly input?: number;
  readonly mask?: Mask;
}

const VIEWS = new Set(['Flatten', 'Reshape']);

/** Layers that propagate a mask in Keras, but that tfjs does not mark with `supportsMasking`. */
const STEPWISE = new Set(['ELU', 'LeakyReLU', 'ThresholdedReLU']);

/** Layers whose `computeMask` keeps the mask as long as the output still has steps. */
const RECURRENT = /^(Bidirectional|RNN|SimpleRNN|GRU|LSTM)$/;
const MERGING = /^(Add|Average|Concatenate|Maximum|Minimum|Multiply)$/;

function hasOwnMask(layer: Layer): boolean {
  return layer.supportsMasking && layer.computeMask !== tf.layers.Layer.prototype.computeMask;
}

/** Tests whether a custom layer's `computeMask` returns the mask it was given, no mask, or a new one. */
function probeMask(
  layer: Layer,
  inputs: readonly tf.SymbolicTensor[],
  given: Mask | undefined,
): 'kept' | 'none' | 'own' {
  let outcome: 'kept' | 'none' | 'own' = 'own';
  tf.tidy(() => {
    const values = inputs.map(zerosFor);
    const mask = given && tf.ones(values[0].shape.slice(0, given.rank + 1), 'bool');
    const [computed] = [layer.computeMask(values, inputs.map(() => mask) as tf.Tensor[])].flat();
    outcome = computed ? (computed === mask ? 'kept' : 'own') : 'none';
  });
  return outcome;
}

function flowThrough(layer: Layer, inputs: readonly tf.SymbolicTensor[], flows: readonly Flow[], rank: number): Flow {
  const inner = layer.getClassName() === 'TimeDistributed' ? (Reflect.get(layer, 'layer') as Layer) : layer;
  const kind = layer.getClassName();
  const [{ input, mask }] = flows;
  const lost = { mask: { sources: [], rank: rank - 1, lostAt: layer.name } };
  const startMask = (padding: number): Flow =>
    input === undefined ? lost : { mask: { sources: [{ input, padding }], rank: rank - 1 } };

  if (inner.getClassName() === 'Embedding') return Reflect.get(inner, 'maskZero') ? startMask(0) : {};
  if (kind === 'Masking') return startMask(Reflect.get(layer, 'maskValue'));
  if (VIEWS.has(kind) && input !== undefined) return { input };
  const masks = flows.flatMap((flow) => flow.mask ?? []).filter((each) => each.rank < rank);
  if (MERGING.test(kind) && masks.length > 0) {
    const lostAt = masks.find((each) => each.lostAt)?.lostAt;
    const agree = masks.every((each) => each.rank === masks[0].rank);
    return agree ? { mask: { rank: masks[0].rank, sources: masks.flatMap(({ sources }) => sources), lostAt } } : lost;
  }
  const isCustom = hasOwnMask(layer) && !RECURRENT.test(kind) && !MERGING.test(kind) && kind !== 'Dot';
  const outcome = isCustom ? probeMask(layer, inputs, mask) : undefined;
  if (outcome === 'own') return lost;
  if (!mask || mask.rank >= rank || outcome === 'none' || kind === 'Dot') return {};
  if (layer.supportsMasking || STEPWISE.has(kind)) return { mask };
  return { mask: { ...mask, lostAt: mask.lostAt ?? layer.name } };
}

function flowsOut(model: tf.LayersModel, given: readonly Flow[]): Flow[] {
  const known = new Map(model.inputs.map((tensor, index) => [tensor, given[index]]));
  const flowOf = (tensor: tf.SymbolicTensor): Flow => {
    let flow = known.get(tensor);
    if (flow) return flow;
    const { sourceLayer: layer, inputs, shape, outputTensorIndex = 0 } = tensor;
    const flows = inputs.map(flowOf);
    flow =
      layer instanceof tf.LayersModel
        ? flowsOut(layer, flows)[outputTensorIndex]
        : flowThrough(layer, inputs, flows, shape.length - 1);
    // After concatenation or pooling along time, the steps no longer match the mask.
    const masked = inputs.find((_, index) => flows[index].mask);
    if (masked && flow.mask && masked.shape[1] !== shape[1]) flow = {};
    known.set(tensor, flow);
    return flow;
  };
  return model.outputs.map(flowOf);
}

export interface Masking {
  readonly masks: StepMask[];
  /** The label slot of each mask. */
  readonly slots: TensorSlot[];
  /** One for each output whose padding cannot be masked. */
  readonly warnings: string[];
}

export function maskingOf(model: tf.LayersModel, outputs: readonly TensorSlot[]): Masking {
  const found: Masking = { masks: [], slots: [], warnings: [] };
  const inputs = model.inputs.map((_, input) => ({ input }));
  for (const [output, { mask }] of flowsOut(model, inputs).entries()) {
    if (!mask || mask.rank === 0) continue;
    const { name, shape } = outputs[output];
    if (mask.lostAt === undefined) {
      found.masks.push({ output, label: outputs.length + found.masks.length, sources: mask.sources });
      found.slots.push({ name: `${name} mask`, dtype: 'float32', shape: shape.slice(0, mask.rank) });
      continue;
    }
    found.warnings.push(
      `Padding counts in the loss and metrics of output "${name}", because the mask cannot be followed through layer ` +
        `"${mask.lostAt}". Apply maskZero or a masking layer directly to an input, and set supportsMasking = true on ` +
        'each later layer that keeps the steps in place.',
    );
  }
  return found;
}
