/** Exports a tfjs model as one flat functional Keras 3 model. */

import * as tf from '@tensorflow/tfjs';
import { hasAddedClass } from '../model/added/register.ts';
import { hasBuiltInClass } from '../model/built-in-classes.ts';
import { ensureBuilt, layersOf } from '../model/layers.ts';
import { writeArchive } from './archive.ts';
import { type ExportedLayer, exportLayer, inGroup, kerasLayer, refuseClass } from './export-layer.ts';
import { type Config, groupNames, UniqueNames, Unsupported } from './format.ts';
import { compareMasks, dependsOnMasks } from './masks.ts';
import { kerasClassOf } from './weight-locations.ts';

type Layer = tf.layers.Layer;

interface KerasLayer extends ExportedLayer {
  readonly nodes: Config[];
}

interface Call {
  readonly layer: KerasLayer;
  readonly index: number;
  readonly inputs: readonly Value[];
  readonly followsWeights: boolean;
}

interface Value {
  readonly call: Call;
  readonly output: number;
  readonly shape: tf.Shape;
  readonly dtype: string;
}

const historyOf = ({ call, output }: Value): unknown[] => [call.layer.entry.config.name, call.index, output];

function nodeOf(source: Layer, className: string, inputs: readonly Value[]): Config {
  const tensors = inputs.map((value) => ({
    class_name: '__keras_tensor__',
    config: { shape: value.shape, dtype: value.dtype, keras_history: historyOf(value) },
  }));
  const [first, ...others] = tensors;
  if (className === 'MultiHeadAttention') {
    const kwargs = Reflect.get(source, 'useCausalMask') ? { use_causal_mask: true } : {};
    return { args: others.length > 0 ? tensors : [first, first], kwargs };
  }
  if (others.length === 0) return { args: [first], kwargs: {} };
  if (!(source instanceof tf.layers.RNN) && className !== 'Bidirectional') return { args: [tensors], kwargs: {} };
  if ('cells' in (Reflect.get(source, 'cell') ?? {})) {
    throw new Unsupported(source.name, 'has an initial state for stacked cells, which Keras takes in another order.');
  }
  return { args: [first], kwargs: { initial_state: others } };
}

class Graph {
  readonly #names = new UniqueNames();
  readonly #layers = new Map<Layer, KerasLayer[]>();
  readonly #keepsMasks: boolean;

  constructor(keepsMasks: boolean) {
    this.#keepsMasks = keepsMasks;
  }

  input({ sourceLayer, shape, dtype }: tf.SymbolicTensor): Value {
    const { entry, weights } = kerasLayer('InputLayer', {});
    const layer = this.#named({
      entry: { ...entry, config: { name: sourceLayer.name, batch_shape: shape, dtype } },
      weights,
    });
    return { call: { layer, index: 0, inputs: [], followsWeights: false }, output: 0, shape, dtype };
  }

  through(model: tf.LayersModel, given: readonly Value[], isFrozen: boolean): Value[] {
    const known = new Map(model.inputs.map((input, i) => [input, given[i]]));
    const valueAt = (tensor: tf.SymbolicTensor): Value => {
      if (!known.has(tensor)) {
        const { sourceLayer: layer, nodeIndex } = tensor;
        const [inputs, outputs] = [tensor.inputs.map(valueAt), layer.inboundNodes[nodeIndex].outputTensors];
        const freezes = isFrozen || !model.trainable;
        const values =
          layer instanceof tf.LayersModel
            ? this.through(layer, inputs, freezes)
            : this.#call(layer, inputs, outputs, freezes);
        for (const [i, output] of outputs.entries()) known.set(output, values[i]);
      }
      return known.get(tensor) as Value;
    };
    return model.outputs.map(valueAt);
  }

  #call(source: Layer, given: readonly Value[], outputs: readonly tf.SymbolicTensor[], isFrozen: boolean): Value[] {
    if (kerasClassOf(source) === 'Masking' && given[0].call.followsWeights) {
      // Keras adds operations for the mask to the graph, and they would shift the order of the layers before it.
      throw new Unsupported(source.name, 'comes after a layer with weights. Put it directly on the input.');
    }
    if (!this.#layers.has(source)) {
      const layers = this.#describe(source, given[0].shape).map((layer) => this.#named(layer));
      this.#layers.set(source, layers);
    }
    return (this.#layers.get(source) as KerasLayer[]).reduce((inputs, layer): Value[] => {
      if (isFrozen) layer.entry.config.trainable &&= false;
      const index = layer.nodes.push(nodeOf(source, layer.entry.class_name, inputs)) - 1;
      const followsWeights = layer.weights.size > 0 || inputs.some(({ call }) => call.followsWeights);
      const call = { layer, index, inputs, followsWeights };
      return outputs.map(({ shape }, output) => ({ call, output, shape, dtype: 'float32' }));
    }, given as Value[]);
  }

  #describe(source: Layer, shape: tf.Shape): ExportedLayer[] {
    if (source instanceof tf.LayersModel) return [modelToKeras(source, this.#keepsMasks)];
    if (source.getClassName() === 'TimeDistributed') {
      return this.#describe(Reflect.get(source, 'layer'), shape.toSpliced(1, 1)).map(({ entry, weights }) =>
        kerasLayer(
          'TimeDistributed',
          { name: source.name, trainable: source.trainable, layer: entry },
          inGroup('layer', weights),
        ),
      );
    }
    const layers = exportLayer(source, shape);
    if (!this.#keepsMasks) delete layers[0].entry.config.mask_zero;
    return layers;
  }

  #named(layer: ExportedLayer): KerasLayer {
    const { config } = layer.entry;
    config.name = this.#names.take(config.name.replaceAll('/', '_'));
    return { ...layer, nodes: [] };
  }
}

/**
 * Keras finds a layer's weights by the layer's index in the model, and recomputes that order from the graph on loading:
 * layers farthest from the outputs come first, with ties in depth-first order from the outputs.
 */
function inKerasOrder(outputs: readonly Call[]): KerasLayer[] {
  const visited = new Set<KerasLayer>();
  const finished = new Set<Call>();
  const visit = (call: Call): void => {
    if (finished.has(call)) return;
    visited.add(call.layer);
    for (const input of call.inputs) visit(input.call);
    finished.add(call);
  };
  outputs.forEach(visit);

  const callDepths = new Map<Call, number>();
  const layerDepths = new Map<KerasLayer, number>();
  for (const call of [...finished].reverse()) {
    // A shared layer's call is at least as deep as its calls that this loop has already visited.
    const depth = Math.max(callDepths.get(call) ?? 0, layerDepths.get(call.layer) ?? 0);
    layerDepths.set(call.layer, depth);
    for (const input of call.inputs) callDepths.set(input.call, Math.max(depth + 1, callDepths.get(input.call) ?? 0));
  }
  return [...visited].sort((a, b) => (layerDepths.get(b) as number) - (layerDepths.get(a) as number));
}

interface ExportedModel extends ExportedLayer {
  /** The HDF5 group of each layer in the weights file. */
  readonly groups: readonly string[];
}

function modelToKeras(model: tf.LayersModel, keepsMasks: boolean): ExportedModel {
  const graph = new Graph(keepsMasks);
  const inputs = model.inputs.map((input) => graph.input(input));
  const outputs = graph.through(model, inputs, false);
  const reached = inKerasOrder(outputs.map(({ call }) => call));
  const layers = [...new Set([...reached, ...inputs.map(({ call }) => call.layer)])];
  const groups = groupNames(layers.map(({ entry }) => entry.class_name)).map((name) => `layers/${name}`);
  // A list of one would make Keras take and return lists.
  const listed = (values: readonly Value[]): unknown =>
    values.length === 1 ? historyOf(values[0]) : values.map(historyOf);
  const config = {
    name: model.name.replaceAll('/', '_'),
    trainable: true,
    layers: layers.map(({ entry, nodes }) => ({ ...entry, name: entry.config.name, inbound_nodes: nodes })),
    input_layers: listed(inputs),
    output_layers: listed(outputs),
  };
  return {
    entry: { module: 'keras.src.models.functional', class_name: 'Functional', config },
    weights: new Map(layers.flatMap(({ weights }, i) => [...inGroup(groups[i], weights)])),
    groups: groups.map((group) => `${group}/vars`),
  };
}

/** The version written to the file's metadata. Keras only reports it. */
const KERAS_VERSION = '3.0.0';

/** The bytes of a `.keras` file that Keras 3 opens in safe mode, with no custom objects. */
export async function exportKeras(model: tf.LayersModel): Promise<Uint8Array> {
  ensureBuilt(model);
  try {
    // A subclass inherits the name of a built-in class, but not its arithmetic.
    for (const layer of layersOf(model)) if (!hasBuiltInClass(layer) && !hasAddedClass(layer)) refuseClass(layer);
    // Keras applies masks in layers that ignore them in tfjs, so masks that tfjs never reads are not exported.
    const keepsMasks = dependsOnMasks(model);
    const warnings = keepsMasks ? compareMasks(model, { kerasMajor: 3, notFollowed: new Set() }) : [];
    const { entry, weights, groups } = modelToKeras(model, keepsMasks);
    for (const warning of warnings) process.emitWarning(warning);
    return await writeArchive({ description: entry, version: KERAS_VERSION, weights }, ['vars', ...groups]);
  } catch (error) {
    if (!(error instanceof Unsupported)) throw error;
    throw new TypeError(`The model cannot be exported to Keras: ${error.message}`, { cause: error });
  }
}
