/** Builds the tfjs model for a Keras description, with all weights zero. */
import * as tf from '@tensorflow/tfjs';
import { layersOf } from '../model/layers.ts';
import { type CallOutput, callOf, isOperation, type LayerCall, sourcesIn } from './calls.ts';
import { groupNames, type KerasObject, UniqueNames, Unsupported } from './format.ts';
import { importLayer, isHubPositionEmbedding, type LayerSite } from './import-layer.ts';
import { optionsFrom, refuseOption } from './import-options.ts';
import { compareMasks, hasKerasMask, type MaskRules } from './masks.ts';
import { nestedIn, type WeightLocation, weightLocations } from './weight-locations.ts';

type Layer = tf.layers.Layer;

export interface ExpectedWeight extends WeightLocation {
  /** The Keras names of the enclosing models, outermost first, and then of the layer. */
  readonly owners: readonly string[];
  /** Whether the description itself holds the values. */
  readonly isOptional?: boolean;
}

interface Imported {
  /** Applied in sequence. */
  readonly layers: readonly Layer[];
  /** Known once the layers have been applied. */
  weights(): ExpectedWeight[];
}

type Use = Omit<LayerSite, 'name' | 'kerasMajor'>;

const isModel = ({ class_name, config }: KerasObject): boolean =>
  class_name === 'Sequential' || 'input_layers' in config;
const layersIn = ({ config }: KerasObject): KerasObject[] => (Array.isArray(config) ? config : config.layers);
const nameOf = (entry: KerasObject): string => entry.name ?? entry.config.name;

function hasTrainingMode(layer: Layer): boolean {
  if (layer.getClassName() === 'BatchNormalization') return layer.trainable;
  return ['rate', 'stddev', 'dropout', 'recurrentDropout'].some((field) => Reflect.get(layer, field) > 0);
}

class Importer implements MaskRules {
  readonly warnings = new Set<string>();
  readonly kerasMajor: number;
  readonly notFollowed = new Set<Layer>();
  /** tfjs saves a weight under its layer's name, so two nested models must not share one. */
  readonly #names = new UniqueNames();

  constructor(kerasMajor: number) {
    this.kerasMajor = kerasMajor;
  }

  model(entry: KerasObject, shape?: tf.Shape): Imported {
    const name = this.#name(entry.config.name ?? 'model');
    const imported = new Map<KerasObject, Imported>();
    const model =
      entry.class_name === 'Sequential'
        ? this.#sequential(entry, name, imported, shape)
        : this.#graph(entry, name, imported);
    const stored = layersIn(entry).filter((each) => !isOperation(each, this.kerasMajor));
    const groups = groupNames(stored.map(({ class_name }) => class_name.replace(/.*>/, '')));
    const weights = (): ExpectedWeight[] =>
      stored
        .flatMap((each, i) => nestedIn(`layers/${groups[i]}`, imported.get(each)?.weights() ?? []))
        .map((expected) => ({ ...expected, owners: [entry.config.name, ...expected.owners] }));
    return { layers: [model], weights };
  }

  #name(preferred: string): string {
    return this.#names.take(preferred.replace(/[^\w./-]/g, '_').replace(/^(?![A-Za-z0-9])/, 'layer'));
  }

  #input({ config }: KerasObject, name: string, shape: tf.Shape | undefined): Layer {
    const { batch_shape, batch_input_shape, dtype: given } = config;
    const batchShape: tf.Shape | undefined = batch_shape ?? batch_input_shape ?? shape;
    if (!batchShape) throw new Unsupported(config.name, 'has no input shape. Begin the model with keras.Input.');
    const dtype = typeof given === 'string' ? given : 'float32';
    if (!/^(b?float|u?int|bool)/.test(dtype)) refuseOption(config.name, 'dtype', dtype);
    for (const option of ['sparse', 'ragged', 'optional']) if (config[option]) refuseOption(config.name, option, true);
    return tf.layers.inputLayer({
      name: this.#name(name),
      batchInputShape: batchShape.with(0, null),
      dtype: dtype.includes('int') && dtype !== 'uint8' ? 'int32' : 'float32',
    });
  }

  #sequential(
    entry: KerasObject,
    name: string,
    imported: Map<KerasObject, Imported>,
    shape?: tf.Shape,
  ): tf.LayersModel {
    const entries = layersIn(entry);
    const [first] = entries;
    const hasInput = first.class_name === 'InputLayer';
    const inputName = hasInput ? first.config.name : `${first.config.name}_input`;
    const known = shape ?? entry.config.build_input_shape ?? firstShapeIn(first);
    const model = tf.sequential({ name, layers: [this.#input(first, inputName, known)] });
    for (const each of entries.slice(hasInput ? 1 : 0)) {
      const made = this.#layer(each, this.#useAt(model.outputs[0]));
      for (const layer of made.layers) model.add(layer);
      imported.set(each, made);
    }
    model.build();
    return model;
  }

  #graph(entry: KerasObject, name: string, imported: Map<KerasObject, Imported>): tf.LayersModel {
    const entries = new Map(layersIn(entry).map((each) => [nameOf(each), each]));
    const results = new Map<string, tf.SymbolicTensor[] | 'pending'>();

    // Working back from the outputs skips the operations that Keras 3 adds only to compute masks.
    const tensorAt = ([layer, index, output]: CallOutput, isOutput = false): tf.SymbolicTensor => {
      const source = entries.get(layer);
      if (!source) throw new Error(`it refers to a layer "${layer}" that it does not have.`);
      const call = this.#callIndex(source, index, isOutput);
      const key = `${call} ${layer}`;
      if (!results.has(key)) {
        results.set(key, 'pending');
        results.set(key, outputsOf(source, call));
      }
      const result = results.get(key);
      if (result === 'pending') throw new Error(`its layer "${layer}" depends on itself.`);
      if (!result?.[output]) throw new Error(`it refers to an output of layer "${layer}" that does not exist.`);
      return result[output];
    };
    const outputsOf = (source: KerasObject, index: number): tf.SymbolicTensor[] => {
      if (source.class_name === 'InputLayer') return [this.#input(source, nameOf(source), undefined).output].flat();
      const node = source.inbound_nodes?.[index];
      if (!node) return [];
      const call = callOf(source, node, this.kerasMajor);
      const inputs = call.inputs.map((input) => tensorAt(input));
      const made =
        imported.get(source) ??
        this.#layer(call.entry, { ...this.#useAt(inputs[0]), useCausalMask: call.useCausalMask });
      imported.set(source, made);
      this.#checkCall(call, made.layers[0], inputs, entries);
      const given = this.#distinct(made.layers[0], inputs);
      return made.layers.reduce(
        (x, layer) => [layer.apply(x.length > 1 ? x : x[0]) as tf.SymbolicTensor].flat(),
        given,
      );
    };
    const inputs = sourcesIn(entry.config.input_layers).map((source) => tensorAt(source));
    const outputs = sourcesIn(entry.config.output_layers).map((source) => tensorAt(source, true));
    return tf.model({ name, inputs, outputs });
  }

  /** A nested model counts its own definition as call 0: in Keras 2 always, and in Keras 3 only among the outputs. */
  #callIndex(source: KerasObject, index: number, isOutput: boolean): number {
    if (!isModel(source)) return index;
    if (source.inbound_nodes?.length === 1) return 0;
    const skipsFirst = this.kerasMajor < 3 || (isOutput && source.class_name !== 'Sequential');
    return skipsFirst ? index - 1 : index;
  }

  #checkCall(
    call: LayerCall,
    layer: Layer,
    inputs: readonly tf.SymbolicTensor[],
    entries: Map<string, KerasObject>,
  ): void {
    const { name } = call.entry.config;
    if (call.isArithmetic) this.notFollowed.add(layer);
    if (call.isArithmetic && inputs.some(({ rank }) => rank !== inputs[0].rank)) {
      throw new Unsupported(name, 'joins tensors with different numbers of axes. Reshape the smaller one first.');
    }
    if (Boolean(call.useCausalMask) !== Boolean(Reflect.get(layer, 'useCausalMask'))) {
      throw new Unsupported(name, 'is called both with and without use_causal_mask.');
    }
    if (inputs.length > 1 && Reflect.get(layer, 'cell')?.getClassName() === 'StackedRNNCells') {
      throw new Unsupported(name, 'has an initial_state for stacked cells, which tfjs takes in another order.');
    }
    for (const [maker] of call.masks) {
      const source = entries.get(maker);
      const isImplicit =
        source && isOperation(source, this.kerasMajor) && inputs.some((x) => this.#useAt(x).isMasked());
      if (!isImplicit) refuseOption(name, 'mask', maker);
    }
    if (call.training && layersOf(layer).some(hasTrainingMode)) refuseOption(name, 'training', true);
    // Keras 3 writes training=False for every such layer, and its `fit` overrides it, so only Keras 2 warns.
    if (this.kerasMajor < 3 && call.training === false && layersOf(layer).some(hasTrainingMode)) {
      this.warnings.add(
        `Layer "${name}" is called with training=False. It predicts as in Keras, but fit runs it in training mode.`,
      );
    }
  }

  /** Copies repeated inputs, because tfjs disposes a tensor too early when one call takes it twice. */
  #distinct(layer: Layer, inputs: readonly tf.SymbolicTensor[]): tf.SymbolicTensor[] {
    let given = inputs;
    // Attention takes a missing key to be the value, and a missing value to be the query.
    while ('useCausalMask' in layer && given.length > 1 && given.at(-1) === given.at(-2)) given = given.slice(0, -1);
    const copy = (): Layer => tf.layers.activation({ name: this.#name(`${layer.name}_copy`), activation: 'linear' });
    return given.map((x, i) => (given.indexOf(x) === i ? x : (copy().apply(x) as tf.SymbolicTensor)));
  }

  #useAt(input: tf.SymbolicTensor): Use {
    return { shape: input.shape, isMasked: () => hasKerasMask(input, this) };
  }

  #layer(entry: KerasObject, use: Use): Imported {
    if (isModel(entry)) return this.model(entry, use.shape);
    this.#checkPrecision(entry);
    const made = entry.class_name === 'TimeDistributed' ? this.#timeDistributed(entry, use) : this.#single(entry, use);
    for (const layer of made.layers) {
      layer.setFastWeightInitDuringBuild(true);
      if (entry.config.trainable === false) layer.trainable = false;
    }
    return made;
  }

  #single(entry: KerasObject, use: Use): Imported {
    const { keepdims, ...others } = entry.config;
    const isGlobalPooling = /^Global.*Pooling/.test(entry.class_name);
    const name = this.#name(entry.config.name);
    const site = { ...use, name, kerasMajor: this.kerasMajor };
    const layer = importLayer(isGlobalPooling ? { ...entry, config: others } : entry, site);
    if (isHubPositionEmbedding(entry)) this.notFollowed.add(layer);
    const isOptional = entry.config.mean != null;
    const weights = (): ExpectedWeight[] =>
      weightLocations(layer).map((location) => ({ ...location, owners: [others.name], isOptional }));
    if (entry.class_name === 'CategoryEncoding') {
      // tfjs overwrites the shape of that layer's input with the shape of its output.
      const targetShape = use.shape.slice(1);
      return { layers: [tf.layers.reshape({ name: this.#name(`${name}_ids`), targetShape }), layer], weights };
    }
    if (!keepdims) return { layers: [layer], weights };
    const channels = others.data_format === 'channels_first' ? 1 : use.shape.length - 1;
    const targetShape = use.shape.map((length, axis) => (axis === channels ? (length as number) : 1)).slice(1);
    return { layers: [layer, tf.layers.reshape({ name: this.#name(`${name}_keepdims`), targetShape })], weights };
  }

  #timeDistributed({ config: { layer, ...config } }: KerasObject, use: Use): Imported {
    optionsFrom(config, { options: [] }, this.kerasMajor);
    const inner = this.#layer(layer, { shape: use.shape.toSpliced(1, 1), isMasked: () => false });
    return {
      layers: inner.layers.map((each) => tf.layers.timeDistributed({ name: this.#name(config.name), layer: each })),
      // Keras 2 names the weights of a single layer after its wrapper.
      weights: () =>
        nestedIn('layer', inner.weights()).map((expected) => ({
          ...expected,
          owners: isModel(layer) ? [config.name, ...expected.owners] : [config.name],
        })),
    };
  }

  #checkPrecision({ config: { name, dtype } }: KerasObject): void {
    const policy: string = typeof dtype === 'string' ? dtype : (dtype?.config?.name ?? dtype?.class_name ?? 'float32');
    if (/^(mixed_)?(b?float16|float64)$/.test(policy)) {
      this.warnings.add(`The model computes in ${policy} in Keras and in float32 here, so results differ by rounding.`);
    } else if (!/^(float32|u?int\d+|bool)$/.test(policy)) {
      refuseOption(name, 'dtype', policy);
    }
  }
}

/** An older sequential model has no input layer, and may begin with a model that has. */
function firstShapeIn(entry: KerasObject): tf.Shape | undefined {
  return isModel(entry)
    ? firstShapeIn(layersIn(entry)[0])
    : (entry.config.batch_shape ?? entry.config.batch_input_shape);
}

export function importModel(
  entry: KerasObject,
  kerasMajor: number,
): { model: tf.LayersModel; expected: ExpectedWeight[]; warnings: string[] } {
  if (!entry?.config || !entry.class_name) throw new Error('it describes no model.');
  if (!isModel(entry)) {
    throw new Error(
      `it holds the subclassed model ${entry.class_name}, which is Python code. Save a functional or sequential one.`,
    );
  }
  const importer = new Importer(kerasMajor);
  const { layers, weights } = importer.model(entry);
  const model = layers[0] as tf.LayersModel;
  return { model, expected: weights(), warnings: [...importer.warnings, ...compareMasks(model, importer)] };
}
