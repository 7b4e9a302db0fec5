import * as tf from '@tensorflow/tfjs';
import { checkCausalLength } from './causal-padding.ts';

type Layer = tf.layers.Layer;

/** The layers that a model, a wrapper, a recurrent layer or a custom layer holds in its fields. */
function childrenOf(layer: Layer): Layer[] {
  if (layer instanceof tf.LayersModel) return layer.layers;
  return Object.values(layer)
    .flat()
    .filter((field) => field instanceof tf.layers.Layer);
}

/** `root` and every layer inside it, once each, parents first. */
export function layersOf(root: Layer): Layer[] {
  const found = new Set<Layer>();
  const visit = (layer: Layer): void => {
    if (found.has(layer)) return;
    found.add(layer);
    childrenOf(layer).forEach(visit);
  };
  visit(root);
  return [...found];
}

/** Each weight once, in an order that, unlike `model.weights`, does not change when layers are frozen. */
export function weightsOf(model: tf.LayersModel): tf.LayerVariable[] {
  const ordered = (layer: Layer): tf.LayerVariable[] =>
    layer instanceof tf.LayersModel ? layer.layers.flatMap(ordered) : layer.weights.toSorted((a, b) => a.id - b.id);
  return [...new Set(ordered(model))];
}

export function variableOf(weight: tf.LayerVariable): tf.Variable {
  return weight.read() as tf.Variable;
}

/** tfjs builds a sequential model on first use, and in doing so resets the trainable flag of each weight. */
function buildSequential(model: tf.LayersModel): void {
  const flags = weightsOf(model).map((weight) => [weight, weight.trainable] as const);
  (model as tf.Sequential).build();
  for (const [weight, trainable] of flags) weight.trainable = trainable;
}

function hasBuiltChildren(layer: Layer): boolean {
  // A bidirectional layer runs two copies of the layer that it was given, and only their cells count as built.
  const copy: Layer | undefined =
    layer.getClassName() === 'Bidirectional' ? Reflect.get(layer, 'forwardLayer') : undefined;
  return (copy ? layersOf(copy).slice(1) : childrenOf(layer)).every((child) => child.built);
}

/** Zeros in the shape of a symbolic tensor, with 1 for each unknown length. */
export function zerosFor({ shape, dtype }: tf.SymbolicTensor): tf.Tensor {
  const lengths = shape.map((length) => length ?? 1);
  return tf.zeros(lengths, dtype);
}

/** Creates all weights, including those of sublayers that a custom layer builds only when it is called. */
export function ensureBuilt(model: tf.LayersModel): void {
  if (!model.built) buildSequential(model);
  for (const layer of layersOf(model)) {
    checkCausalLength(layer);
    const [use] = layer.inboundNodes;
    if (!use || layer instanceof tf.LayersModel || hasBuiltChildren(layer)) continue;
    tf.tidy(() => void layer.apply(use.inputTensors.map(zerosFor)));
  }
}

/** Recurrent cells cache their dropout masks, and `tf.layers.rnn` never resets them. */
export function resetDropoutMasks(model: tf.LayersModel): void {
  for (const layer of layersOf(model)) {
    if (!(layer instanceof tf.layers.RNNCell)) continue;
    tf.dispose([layer.dropoutMask, layer.recurrentDropoutMask]);
    Object.assign(layer, { dropoutMask: null, recurrentDropoutMask: null });
  }
}
