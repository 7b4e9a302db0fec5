/**
 * The default network for tables, built from standard layers. It follows TabM (Gorishniy, Kotelnikov and Babenko,
 * 2024): members share their hidden layers, and each has its own input scaling and output head. Numeric columns also
 * get an embedding of their piecewise-linear bins. Each fold has a separate network, since shared weights would leak
 * its held-out rows.
 *
 * tfjs has no layer with separate weights for each column or member, so a depthwise convolution serves as one.
 */
import * as tf from '@tensorflow/tfjs';

type Symbolic = tf.SymbolicTensor;

export interface EnsembleShape {
  readonly folds: number;
  /** The number of members in each fold. */
  readonly members: number;
  /** The widths of the hidden layers. */
  readonly units: readonly number[];
  readonly dropout: number;
  readonly inputDropout: number;
  /** For a warm start, each embedding's width by layer name. Widths must not grow with the vocabularies. */
  readonly tableWidths?: Readonly<Record<string, number>>;
}

export interface TableInput {
  readonly name: string;
  readonly shape: readonly number[];
  readonly dtype: 'float32' | 'int32';
  readonly vocabularySize?: number;
  readonly binCount?: number;
}

/** What the table determines about the network: its inputs and its output. */
export interface EnsembleData {
  readonly inputs: readonly TableInput[];
  /** 0 for regression, in which case `target` gives the label's mean and standard deviation. */
  readonly classes: number;
  readonly target?: { readonly mean: number; readonly deviation: number };
}

/** The target for the total width of the numeric columns' embeddings, and the bounds on each column's width. */
const BIN_EMBEDDING = { total: 128, min: 2, max: 8 };
const MAX_EMBEDDING = 32;
const TEXT_EMBEDDING = 8;

const { layers } = tf;
const widthOf = ({ shape }: Symbolic): number => shape[shape.length - 1] as number;
const reshape = (...targetShape: number[]): tf.layers.Layer => layers.reshape({ targetShape });
const dropoutLayers = (rate: number, name: string): tf.layers.Layer[] =>
  rate > 0 ? [layers.dropout({ rate, name })] : [];
const transpose = (): tf.layers.Layer => layers.permute({ dims: [2, 1] });

function applyLayers(input: Symbolic | Symbolic[], ...chain: tf.layers.Layer[]): Symbolic {
  return chain.reduce((tensor, layer) => layer.apply(tensor) as Symbolic, input) as Symbolic;
}

function joined(parts: Symbolic[], axis: number): Symbolic {
  return parts.length === 1 ? parts[0] : applyLayers(parts, layers.concatenate({ axis }));
}

/** Applies a separate dense layer to each group, mapping [inputs, groups] to [groups × outputs]. */
function perGroup(x: Symbolic, outputs: number, name: string, useBias: boolean): Symbolic {
  const [inputs, groups] = x.shape.slice(1) as number[];
  const options = { name, kernelSize: [1, inputs] as [number, number], depthMultiplier: outputs, useBias };
  const layer = layers.depthwiseConv2d({ ...options, depthwiseInitializer: 'zeros' });
  return applyLayers(x, reshape(1, inputs, groups), layer, reshape(groups * outputs));
}

/** Maps each column's fractional bin index to [bins, columns]: the fraction of each bin that is below the value. */
function binsFilled(positions: Symbolic, bins: number): Symbolic {
  const offsets = layers.dense({ name: 'bin_offsets', units: bins, kernelInitializer: 'ones', trainable: false });
  const clamp = layers.reLU({ maxValue: 1 });
  const filled = applyLayers(positions, reshape(widthOf(positions), 1), offsets, clamp, transpose());
  tf.tidy(() => offsets.setWeights([tf.ones([1, bins]), tf.neg(tf.range(0, bins))]));
  return filled;
}

function vectorOf(
  { vocabularySize: inputDim, binCount, shape }: TableInput,
  input: Symbolic,
  name: string,
  { tableWidths }: EnsembleShape,
): Symbolic {
  if (binCount) {
    const { total, min, max } = BIN_EMBEDDING;
    return perGroup(input, Math.max(min, Math.min(max, Math.floor(total / shape[0]))), `${name}_bins`, false);
  }
  if (inputDim === undefined) return input;
  const [length] = shape;
  const outputDim =
    tableWidths?.[`${name}_table`] ??
    (length > 1 ? TEXT_EMBEDDING : Math.min(MAX_EMBEDDING, Math.ceil(Math.sqrt(inputDim))));
  const table = layers.embedding({ name: `${name}_table`, inputDim, outputDim, embeddingsInitializer: 'zeros' });
  if (length === 1) return applyLayers(input, table, layers.flatten());
  // The mean of many words' embeddings would be small compared with the other inputs, so scale it up.
  return applyLayers(input, table, layers.globalAveragePooling1d({}), layers.rescaling({ scale: Math.sqrt(length) }));
}

/** Gives [members, outputs]. */
function membersOn(x: Symbolic, shape: EnsembleShape, outputs: number, name: string): Symbolic {
  const { members, units, dropout, inputDropout } = shape;
  const width = widthOf(x);
  const copies = applyLayers(x, layers.repeatVector({ n: members }), reshape(1, members * width));
  const scaled = applyLayers(perGroup(copies, 1, `${name}_scales`, false), reshape(members, width));
  const hidden = units.flatMap((count, index) => [
    layers.dense({ name: `${name}_hidden${index + 1}`, units: count, activation: 'relu', kernelInitializer: 'zeros' }),
    ...dropoutLayers(dropout, `${name}_dropout${index + 1}`),
  ]);
  const chain = [...dropoutLayers(inputDropout, `${name}_input_dropout`), ...hidden, transpose()];
  const heads = perGroup(applyLayers(scaled, ...chain), outputs, `${name}_heads`, true);
  return applyLayers(heads, reshape(members, outputs));
}

/** Embeddings start at zero, so that a value which training never saw adds nothing. */
function initialise(model: tf.LayersModel, uniform: () => number): void {
  for (const layer of model.layers.filter(({ name }) => /_(scales|hidden\d+|heads)$/.test(name))) {
    const [kernel, ...biases] = layer.weights;
    const [fanIn] = kernel.shape.slice(kernel.shape.length === 2 ? 0 : 1) as number[];
    const draw = layer.name.endsWith('_scales')
      ? (): number => (uniform() < 0.5 ? -1 : 1)
      : (): number => (2 * uniform() - 1) / Math.sqrt(fanIn);
    for (const weight of layer.name.endsWith('_heads') ? [kernel] : [kernel, ...biases]) {
      const values = new Float32Array(weight.read().size).map(draw);
      tf.tidy(() => void weight.write(tf.tensor(values, weight.read().shape)));
    }
  }
}

/** `uniform` returns the random numbers in [0, 1) for the initial weights. */
export function buildEnsemble(data: EnsembleData, shape: EnsembleShape, uniform: () => number): tf.LayersModel {
  const { classes, target } = data;
  // A column's own name may hold characters that tfjs refuses.
  const inputs = data.inputs.map(({ name, shape, dtype, vocabularySize }, index) =>
    tf.input({ name: vocabularySize ? `ids_${index}` : name, shape: [...shape], dtype }),
  );
  const shared = data.inputs.map(({ binCount }, index) =>
    binCount ? binsFilled(inputs[index], binCount) : inputs[index],
  );
  const folds = Array.from({ length: shape.folds }, (_, fold) => {
    const name = `fold${fold + 1}`;
    const vectors = data.inputs.map((input, index) =>
      vectorOf(input, shared[index], `${name}_input${index + 1}`, shape),
    );
    return membersOn(joined(vectors, -1), shape, classes > 2 ? classes : 1, name);
  });
  const finalLayer = target
    ? layers.rescaling({ scale: target.deviation || 1, offset: target.mean })
    : layers.activation({ activation: classes > 2 ? 'softmax' : 'sigmoid' });
  const outputs = applyLayers(joined(folds, 1), finalLayer, layers.globalAveragePooling1d({ name: 'mean_of_members' }));
  const model = tf.model({ inputs, outputs });
  initialise(model, uniform);
  return model;
}

/** Undefined for a model that `buildEnsemble` did not make. */
export function ensembleShapeOf(model: tf.LayersModel): EnsembleShape | undefined {
  const named = (pattern: RegExp): tf.layers.Layer[] => model.layers.filter(({ name }) => pattern.test(name));
  const [[mean], folds] = [named(/^mean_of_members$/), named(/^fold\d+_heads$/).length];
  if (!mean || folds === 0) return undefined;
  const rateOf = (pattern: RegExp): number => (named(pattern).at(0)?.getConfig().rate as number | undefined) ?? 0;
  return {
    folds,
    members: ((mean.input as Symbolic).shape[1] as number) / folds,
    units: named(/^fold1_hidden\d+$/).map((layer) => layer.getConfig().units as number),
    dropout: rateOf(/^fold1_dropout1$/),
    inputDropout: rateOf(/^fold1_input_dropout$/),
    tableWidths: Object.fromEntries(named(/_table$/).map(({ name, output }) => [name, widthOf(output as Symbolic)])),
  };
}
