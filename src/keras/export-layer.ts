/** Translates one tfjs layer into equivalent Keras 3 layers. */
import * as tf from '@tensorflow/tfjs';
import { type Config, camelCase, type KerasObject, type KerasWeights, snakeCase, Unsupported } from './format.ts';
import { ACTIVATIONS, CONSTRAINTS, isUnsetOr, SHARED_LAYERS } from './shared-layers.ts';
import { kerasClassOf, weightLocations } from './weight-locations.ts';

type Layer = tf.layers.Layer;

export interface ExportedLayer {
  readonly entry: KerasObject;
  /** Keyed by path, relative to the layer's HDF5 group. */
  readonly weights: KerasWeights;
}

/** Keras 3's hard sigmoid has slope 1/6 and tfjs's has 1/5, so the exported input is scaled by this factor. */
const HARD_SIGMOID_GAIN = 6 / 5;

export function kerasLayer(className: string, config: Config, weights: KerasWeights = new Map()): ExportedLayer {
  return { entry: { module: 'keras.layers', class_name: className, config: { trainable: true, ...config } }, weights };
}

export function inGroup(group: string, weights: KerasWeights): KerasWeights {
  return new Map([...weights].map(([path, weight]) => [`${group}/${path}`, weight]));
}

/** Reads a field, since `getConfig` omits some options and confuses others. An RNN's may be on its cell. */
function fieldOf(layer: Layer, option: string): unknown {
  const field = camelCase(option);
  return Reflect.get(layer, field) ?? (layer instanceof tf.layers.RNN ? Reflect.get(layer.cell, field) : undefined);
}

function refuse(layer: Layer, option: string, value: unknown): never {
  const shown = value instanceof tf.serialization.Serializable ? value.getClassName() : JSON.stringify(value);
  throw new Unsupported(
    layer.name,
    `has ${camelCase(option)}: ${shown}, which Keras would compute differently or not at all. Build the model without it.`,
  );
}

const snakeCased = (config: object): Config =>
  Object.fromEntries(Object.entries(config).map(([key, value]) => [snakeCase(key), value]));

function valueFor(option: string, value: unknown): unknown {
  if (!(value instanceof tf.serialization.Serializable)) return typeof value === 'string' ? snakeCase(value) : value;
  const className = value.getClassName();
  if (option.endsWith('activation')) {
    return className === 'hardSigmoid' ? 'hard_sigmoid' : ACTIVATIONS.find(([, tfjs]) => tfjs === className)?.[0];
  }
  const module = className === 'L1L2' ? 'keras.regularizers' : CONSTRAINTS.includes(className) && 'keras.constraints';
  return module ? { module, class_name: className, config: snakeCased(value.getConfig()) } : undefined;
}

function configOf(layer: Layer, className: string): Config {
  const { options = [], fixed = {} } = SHARED_LAYERS.get(className) ?? {};
  for (const [option, value] of Object.entries(fixed)) {
    const field = fieldOf(layer, option);
    if (!isUnsetOr(valueFor(option, field), value)) refuse(layer, option, field);
  }
  const config: Config = { name: layer.name, trainable: layer.trainable };
  for (const option of options) {
    const field = fieldOf(layer, option);
    if (field != null) config[option] = valueFor(option, field) ?? refuse(layer, option, field);
  }
  return config;
}

function kerasWeightsOf(layer: Layer): KerasWeights {
  return new Map(
    weightLocations(layer).map(({ weight, path }) => {
      const values = Float32Array.from(weight.read().dataSync());
      if (values.includes(Number.NaN)) throw new Unsupported(layer.name, 'holds NaN, because training diverged.');
      return [path, { shape: weight.shape as number[], values }];
    }),
  );
}

const isHardSigmoid = (layer: Layer, option: string): boolean =>
  (fieldOf(layer, option) as tf.serialization.Serializable | undefined)?.getClassName() === 'hardSigmoid';

/** The gates of tfjs's LSTM and GRU are hard sigmoids by default, so the gain is folded into their weights. */
function recurrentWeights(layer: Layer): KerasWeights {
  if (isHardSigmoid(layer, 'activation')) refuse(layer, 'activation', 'hardSigmoid');
  const weights = kerasWeightsOf(layer);
  if (!isHardSigmoid(layer, 'recurrent_activation')) return weights;
  // The third group of columns computes the candidate state, and the others are gates.
  const groups = kerasClassOf(layer).includes('GRU') ? 3 : 4;
  for (const { shape, values } of weights.values()) {
    const units = (shape.at(-1) as number) / groups;
    for (const i of values.keys()) if (Math.floor(i / units) % groups !== 2) values[i] *= HARD_SIGMOID_GAIN;
  }
  return weights;
}

function recurrent(layer: Layer): ExportedLayer {
  const className = kerasClassOf(layer);
  if (!SHARED_LAYERS.has(className)) refuseClass(layer);
  if (layer.stateful) refuse(layer, 'stateful', true);
  const config = configOf(layer, className);
  if (className.startsWith('GRU')) config.reset_after = layer.getClassName().includes('ResetAfter');
  if (className === 'RNN') {
    const { cell, returnState } = layer as InstanceType<typeof tf.layers.RNN>;
    if (returnState && 'cells' in cell) refuse(layer, 'return_state', true);
    const { entry, weights } = recurrent(cell);
    return kerasLayer(className, { ...config, cell: entry }, inGroup('cell', weights));
  }
  if (className !== 'StackedRNNCells') return kerasLayer(className, config, recurrentWeights(layer));
  const cells = (Reflect.get(layer, 'cells') as Layer[]).map(recurrent);
  const values = cells.flatMap(({ weights }) => [...weights.values()]);
  const weights = new Map(weightLocations(layer).map(({ path }, i) => [path, values[i]]));
  return kerasLayer(className, { ...config, cells: cells.map(({ entry }) => entry) }, weights);
}

function bidirectional(layer: Layer): ExportedLayer {
  const [forward, backward] = ['forwardLayer', 'backwardLayer'].map((field) => recurrent(Reflect.get(layer, field)));
  const weights = new Map([
    ...inGroup('forward_layer', forward.weights),
    ...inGroup('backward_layer', backward.weights),
  ]);
  const config = {
    merge_mode: null,
    ...configOf(layer, 'Bidirectional'),
    layer: forward.entry,
    backward_layer: backward.entry,
  };
  return kerasLayer('Bidirectional', config, weights);
}

/** Core Keras has no such layer. A PReLU emulates it: for a constant input of -1 it outputs its negated weights. */
function positionEmbedding(layer: Layer, shape: tf.Shape): ExportedLayer[] {
  const [, steps, width] = shape;
  if (shape.length !== 3 || !steps || !width) {
    throw new Unsupported(layer.name, 'needs sequences of a fixed length in Keras. Give the input that length.');
  }
  const [table] = kerasWeightsOf(layer).values();
  const alpha = { shape: [steps, width], values: table.values.slice(0, steps * width).map((value) => -value) };
  return [
    kerasLayer('Rescaling', { name: `${layer.name}_constant`, scale: 0, offset: -1 }),
    kerasLayer('PReLU', { name: layer.name, trainable: layer.trainable }, new Map([['vars/0', alpha]])),
  ];
}

export function refuseClass(layer: Layer): never {
  const className = layer.constructor.name;
  throw new Unsupported(
    layer.name,
    `is of the class ${className}, which has no equivalent in Keras. Export to ONNX instead.`,
  );
}

type Rule = (layer: Layer, shape: tf.Shape) => ExportedLayer | ExportedLayer[];

const plain = (layer: Layer, className: string, more: Config = {}): ExportedLayer =>
  kerasLayer(className, { ...configOf(layer, className), ...more }, kerasWeightsOf(layer));

const RULES: ReadonlyMap<string, Rule> = new Map(
  Object.entries<Rule>({
    Bidirectional: bidirectional,
    PositionEmbedding: positionEmbedding,
    CenterCrop: (layer) => {
      throw new Unsupported(
        layer.name,
        'is a centerCrop, which selects different pixels in tfjs and Keras. Use cropping2D.',
      );
    },
    MaskedAveragePooling: (layer) => plain(layer, 'GlobalAveragePooling1D'),
    MultiHeadAttention: (layer, shape) => {
      if (shape.length > 3 && fieldOf(layer, 'useCausalMask')) refuse(layer, 'useCausalMask', true);
      const outputDim = fieldOf(layer, 'outputDim');
      return plain(layer, 'MultiHeadAttention', outputDim ? { output_shape: [outputDim] } : {});
    },
    Normalization: (layer) => {
      const exported = plain(layer, 'Normalization');
      // Keras also keeps the number of rows that it adapted to.
      exported.weights.set('vars/2', { shape: [], values: Float32Array.of(0) });
      return exported;
    },
    Reshape: (layer) => {
      const lengths = fieldOf(layer, 'targetShape') as tf.Shape;
      return plain(layer, 'Reshape', { target_shape: lengths.map((length) => length ?? -1) });
    },
    // Keras's constructor of this one layer takes no `trainable`.
    SpatialDropout1D: (layer) => plain(layer, 'SpatialDropout1D', { trainable: undefined }),
    LeakyReLU: (layer) => plain(layer, 'LeakyReLU', { negative_slope: fieldOf(layer, 'alpha') }),
    ThresholdedReLU: (layer) => plain(layer, 'ReLU', { threshold: fieldOf(layer, 'theta') }),
    Softmax: (layer, shape) => {
      const axis = fieldOf(layer, 'axis');
      if (!isUnsetOr(axis, -1) && !isUnsetOr(axis, shape.length - 1)) refuse(layer, 'axis', axis);
      return plain(layer, 'Activation', { activation: 'softmax' });
    },
  }),
);

/** For any layer but a model, an input or a `timeDistributed`. The returned layers are applied in sequence. */
export function exportLayer(layer: Layer, shape: tf.Shape): ExportedLayer[] {
  const className = kerasClassOf(layer);
  const rule = RULES.get(className);
  if (rule) return [rule(layer, shape)].flat();
  if (layer instanceof tf.layers.RNN) return [recurrent(layer)];
  if (!SHARED_LAYERS.has(className)) refuseClass(layer);
  if (!isHardSigmoid(layer, 'activation')) return [plain(layer, className)];
  return [
    plain(layer, className, { activation: 'linear', name: `${layer.name}_linear` }),
    kerasLayer('Rescaling', { name: `${layer.name}_gain`, scale: HARD_SIGMOID_GAIN, offset: 0 }),
    kerasLayer('Activation', { name: layer.name, activation: 'hard_sigmoid' }),
  ];
}
