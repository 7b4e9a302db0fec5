/** Creates the tfjs equivalent of one Keras layer. */
import * as tf from '@tensorflow/tfjs';
import '../model/added/register.ts';
import { MultiHeadAttention } from '../model/added/attention.ts';
import { MaskedAveragePooling } from '../model/added/masked-pooling.ts';
import { Normalization } from '../model/added/normalization.ts';
import { PositionEmbedding } from '../model/added/position-embedding.ts';
import { ResetAfterGru, ResetAfterGruCell } from '../model/added/reset-after-gru.ts';
import { LAYER_FACTORIES } from '../model/built-in-classes.ts';
import { type Config, type KerasObject, Unsupported } from './format.ts';
import { isFromKeras, optionsFrom, refuseOption } from './import-options.ts';
import { SHARED_LAYERS } from './shared-layers.ts';

type Layer = tf.layers.Layer;

/** Where a layer is first used. */
export interface LayerSite {
  readonly name: string;
  readonly kerasMajor: number;
  /** The shape of the first input. */
  readonly shape: tf.Shape;
  readonly useCausalMask?: boolean;
  isMasked(): boolean;
}

/** A rule removes the options that it handles from `config`, and leaves the rest to `build`. */
type Rule = (config: Config, site: LayerSite, className: string) => Layer;

function optionsOf(className: string, config: Config, { name, kerasMajor }: LayerSite): Config {
  const shared = SHARED_LAYERS.get(className) ?? { options: [] };
  return { ...optionsFrom(config, shared, kerasMajor), name };
}

function build(className: string, config: Config, site: LayerSite, more: Config = {}): Layer {
  const make = className === 'RNN' ? tf.layers.rnn : LAYER_FACTORIES.get(className.toLowerCase());
  return (make as (options: Config) => Layer)({ ...optionsOf(className, config, site), ...more });
}

const identity: Rule = (config, site) => build('Activation', config, site, { activation: 'linear' });

function refuseRank({ shape }: LayerSite, config: Config): void {
  if (shape.length > 4)
    throw new Unsupported(config.name, `has an input of ${shape.length} axes, and tfjs takes at most 4.`);
}

function partOf(entry: KerasObject, site: LayerSite): Layer {
  return importLayer(entry, { ...site, name: entry.config.name });
}

const gru: Rule = ({ reset_after, ...config }, site, className) => {
  if (!reset_after) return build(className, config, site);
  return new (className === 'GRU' ? ResetAfterGru : ResetAfterGruCell)(optionsOf(className, config, site) as never);
};

const bidirectional: Rule = ({ layer, backward_layer, ...config }, site) => {
  const settingsOf = ({ class_name, config: inner }: KerasObject, isReversed: boolean): string => {
    const options = Object.entries({ ...inner, go_backwards: Boolean(inner.go_backwards) !== isReversed });
    const relevant = options.filter(([key]) => !/^(name|dtype|seed|zero_output_for_mask)$|initializer$/.test(key));
    return JSON.stringify([class_name, relevant], (key, value) => (key === 'shared_object_id' ? undefined : value));
  };
  if (backward_layer && settingsOf(backward_layer, true) !== settingsOf(layer, false)) {
    throw new Unsupported(
      config.name,
      'has a backward_layer that differs from its forward layer, which tfjs cannot do.',
    );
  }
  if (layer.class_name === 'RNN') refuseOption(config.name, 'layer', layer);
  // tfjs adds the prefix again, and `compareMasks` accounts for the zero outputs at padded steps.
  const changes = { name: layer.config.name.replace(/^forward_/, ''), zero_output_for_mask: false };
  const inner = partOf({ ...layer, config: { ...layer.config, ...changes } }, site);
  // Only this flag survives when tfjs saves the model.
  inner.trainable = config.trainable !== false;
  return build('Bidirectional', config, site, { layer: inner });
};

const relu: Rule = ({ negative_slope, threshold, ...config }, site) => {
  if (!negative_slope && !threshold) return build('ReLU', config, site);
  if (config.max_value != null || (negative_slope && threshold)) {
    refuseOption(config.name, threshold ? 'threshold' : 'negative_slope', threshold || negative_slope);
  }
  return threshold
    ? build('ThresholdedReLU', config, site, { theta: threshold })
    : build('LeakyReLU', config, site, { alpha: negative_slope });
};

const attention: Rule = ({ attention_axes, output_shape, ...config }, site) => {
  const { length: rank } = site.shape;
  const steps = [...site.shape.keys()].slice(1, -1);
  const axes = [attention_axes ?? steps].flat().map((axis) => (axis + rank) % rank);
  if (String(axes) !== String(steps)) refuseOption(config.name, 'attention_axes', attention_axes);
  if (site.useCausalMask && rank > 3) refuseOption(config.name, 'use_causal_mask', true);
  const [outputDim, ...further] = [output_shape ?? []].flat();
  if (further.length > 0) refuseOption(config.name, 'output_shape', output_shape);
  const options = optionsOf('MultiHeadAttention', config, site);
  return new MultiHeadAttention({ ...options, outputDim, useCausalMask: site.useCausalMask } as never);
};

/** tfjs's own `centerCrop` resamples, and can be a pixel off. */
const centerCrop: Rule = ({ height, width, data_format = 'channels_last', ...config }, site) => {
  if (data_format !== 'channels_last') refuseOption(config.name, 'data_format', data_format);
  const cropping = [height, width].map((length, i) => {
    const spare = (site.shape[i + 1] ?? 0) - length;
    if (spare < 0) throw new Unsupported(config.name, 'needs an input of a fixed size, no smaller than its output.');
    return [Math.floor(spare / 2), Math.ceil(spare / 2)];
  });
  return build('Cropping2D', config, site, { cropping });
};

const spatialDropout: Rule = ({ data_format, noise_shape: _, ...config }, site) => {
  const channels = data_format === 'channels_first' ? 1 : site.shape.length - 1;
  return build('Dropout', config, site, {
    noiseShape: site.shape.map((_, i) => (i === 0 || i === channels ? null : 1)),
  });
};

const RULES: ReadonlyMap<string, Rule> = new Map(
  Object.entries<Rule>({
    Identity: identity,
    Flatten: ({ data_format, ...config }, site) =>
      site.shape.length > 2
        ? build('Flatten', { ...config, data_format: data_format ?? null }, site)
        : identity(config, site, ''),
    // tfjs does not infer a length of -1, and the next layer could then not be built.
    Reshape: (config, site) => {
      const [rest, target]: number[][] = [site.shape.slice(1), config.target_shape];
      if (rest.includes(null as never)) return build('Reshape', config, site);
      const open = -tf.util.sizeFromShape(rest) / tf.util.sizeFromShape(target);
      return build('Reshape', config, site, { targetShape: target.map((length) => (length === -1 ? open : length)) });
    },
    GlobalAveragePooling1D: (config, site, className) =>
      site.isMasked() ? new MaskedAveragePooling(optionsOf(className, config, site)) : build(className, config, site),
    BatchNormalization: (config, site, className) => {
      const [axis, ...further] = [config.axis].flat();
      // On the CPU, tfjs pairs the statistics of any other axis with the wrong values.
      if (further.length > 0 || ![-1, site.shape.length - 1].includes(axis))
        refuseOption(config.name, 'axis', config.axis);
      refuseRank(site, config);
      return build(className, config, site, { axis });
    },
    LayerNormalization: (config, site, className) => {
      const axis = [config.axis].flat().map((each) => (each + site.shape.length) % site.shape.length);
      if (axis.some((each, i) => each < axis[i - 1])) refuseOption(config.name, 'axis', config.axis);
      refuseRank(site, config);
      return build(className, config, site, { axis });
    },
    Normalization: ({ mean, variance, ...config }, site, className) => {
      const given = mean == null ? {} : { mean: [mean].flat(9), variance: [variance].flat(9) };
      return new Normalization({ ...optionsOf(className, config, site), ...given });
    },
    MultiHeadAttention: attention,
    GRU: gru,
    GRUCell: gru,
    RNN: ({ cell, ...config }, site) => {
      // tfjs lists the states of stacked cells from the last to the first.
      if (cell.class_name === 'StackedRNNCells' && config.return_state) refuseOption(config.name, 'return_state', true);
      return build('RNN', config, site, { cell: partOf(cell, site) });
    },
    StackedRNNCells: ({ cells, ...config }, site, className) =>
      build(className, config, site, { cells: cells.map((cell: KerasObject) => partOf(cell, site)) }),
    Bidirectional: bidirectional,
    SpatialDropout1D: ({ noise_shape: _, ...config }, site, className) => build(className, config, site),
    SpatialDropout2D: spatialDropout,
    SpatialDropout3D: spatialDropout,
    ReLU: relu,
    LeakyReLU: ({ alpha, negative_slope, ...config }, site, className) =>
      build(className, config, site, { alpha: negative_slope ?? alpha }),
    // The tfjs layer would add whichever mask the model has to its input.
    Softmax: ({ axis = -1, ...config }, site) => {
      if (![axis].flat().every((each) => each === -1 || each === site.shape.length - 1))
        refuseOption(config.name, 'axis', axis);
      if (site.isMasked()) throw new Unsupported(config.name, 'gets a mask. Use Activation("softmax") there.');
      return build('Activation', config, site, { activation: 'softmax' });
    },
    CenterCrop: centerCrop,
  }),
);

/** Checks the module too, since a class of this name from anywhere else is custom code. */
export const isHubPositionEmbedding = ({ class_name, module }: KerasObject): boolean =>
  /^keras_(hub|nlp)(>|\..*>)PositionEmbedding$/.test(module ? `${module}>${class_name}` : class_name);

/** For any layer but a model, an input or a `TimeDistributed`. */
export function importLayer(entry: KerasObject, site: LayerSite): Layer {
  const { class_name: className, config } = entry;
  if (isHubPositionEmbedding(entry)) {
    const options = optionsFrom(config, { options: ['sequence_length'] }, site.kerasMajor);
    return new PositionEmbedding({ ...options, name: site.name } as never);
  }
  if (className === 'Lambda') {
    throw new Unsupported(
      config.name,
      'is a Lambda, which holds Python code. Replace it with built-in layers in Keras.',
    );
  }
  const rule = RULES.get(className);
  if (!isFromKeras(entry) || (!rule && !SHARED_LAYERS.has(className))) {
    const kind = isFromKeras(entry) ? className : `${className} from outside Keras`;
    throw new Unsupported(
      config.name,
      `is of the class ${kind}, which shardfit does not know. Replace or remove it in Keras.`,
    );
  }
  return rule ? rule(config, site, className) : build(className, config, site);
}
