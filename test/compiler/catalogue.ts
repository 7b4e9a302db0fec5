/** Every layer, activation, loss, regulariser and constraint of tfjs. The table in docs/layers.md is made from this list. */

import * as tf from '@tensorflow/tfjs';
import { SelfAttention } from './custom.mjs';
import { undilated } from './dilation.ts';
import { behindDense, chain, dense, lambda } from './models.ts';
import type { Comparison, Request } from './oracle.ts';

export type Outcome = 'compiles' | 'eager' | 'noGradient' | 'brokenInTfjs' | 'refused';

export interface Entry extends Comparison {
  group: string;
  name: string;
  /** What sets this entry apart from others of its name. */
  variant: string;
  outcome: Outcome;
  request: () => Request;
}

const { layers } = tf;
export const catalogue: Entry[] = [];
let group = '';

function add(name: string, variant: string, build: () => tf.LayersModel | Request, more: Partial<Entry> = {}) {
  const request = () => {
    const built = build();
    return built instanceof tf.LayersModel ? { model: built } : built;
  };
  catalogue.push({ group, name, variant, outcome: 'compiles', request, ...more });
}

/** One entry for each variant, with its options on top of the common ones. */
function layer(name: string, shape: number[], common = {}, variants = { '': {} }, outcome: Outcome = 'compiles') {
  for (const [variant, options] of Object.entries(variants)) {
    add(name, variant, () => behindDense(shape, layers[name]({ ...common, ...options })), { outcome });
  }
}

/** Like `layer`, for convolutions whose gradients tfjs lacks. */
function dilated(name: string, shape: number[], common: object, variants: Record<string, object>) {
  for (const [variant, options] of Object.entries(variants)) {
    const make = () => layers[name]({ ...common, ...options });
    add(name, variant, () => behindDense(shape, make()), { twin: () => behindDense(shape, undilated(make())) });
  }
}

const SEQUENCE = [4, 3];
const IMAGE = [7, 6, 3];
const VOLUME = [4, 5, 4, 2];
const WINDOWS = { '': {}, strides: { strides: 2 }, 'same padding': { strides: 2, padding: 'same' } };
const CHANNELS_FIRST = { 'channels first': { dataFormat: 'channelsFirst' } };
const DILATION = { dilation: { dilationRate: 2 }, 'dilation with same padding': { dilationRate: 3, padding: 'same' } };

group = 'Core';
layer('dense', [3], { units: 4 }, { '': {}, 'no bias': { useBias: false } });
add('dense', 'on sequences', () => behindDense(SEQUENCE, dense(2, { activation: 'relu' })));
add('embedding', '', () => chain([4], layers.embedding({ inputDim: 6, outputDim: 3 })));
add('embedding', 'regularised', () =>
  chain([4], layers.embedding({ inputDim: 6, outputDim: 3, embeddingsRegularizer: 'l1l2' })),
);
layer('activation', [3], { activation: 'tanh' });
layer('flatten', IMAGE, {}, { '': {}, ...CHANNELS_FIRST });
layer('reshape', SEQUENCE, { targetShape: [2, null] });
layer('permute', IMAGE, { dims: [3, 1, 2] });
layer('repeatVector', [3], { n: 2 });

group = 'Convolution';
const FILTER = { filters: 3, kernelSize: 3 };
layer('conv1d', [8, 2], FILTER, WINDOWS);
layer('conv2d', IMAGE, FILTER, { ...WINDOWS, ...CHANNELS_FIRST, 'no bias': { useBias: false, activation: 'relu' } });
layer('conv3d', VOLUME, { filters: 2, kernelSize: 2 }, WINDOWS);
layer('conv2dTranspose', [3, 4, 2], FILTER, { ...WINDOWS, ...CHANNELS_FIRST });
layer('depthwiseConv2d', IMAGE, { kernelSize: 3 }, { ...WINDOWS, 'depth multiplier': { depthMultiplier: 2 } });
layer(
  'depthwiseConv2d',
  IMAGE,
  { kernelSize: [7, 6] },
  {
    'one window': {},
    'one window with few outputs': { depthMultiplier: 2 },
    'one window with many outputs': { depthMultiplier: 43 },
  },
);
layer('separableConv2d', IMAGE, FILTER, { ...WINDOWS, 'depth multiplier': { depthMultiplier: 2 } });
dilated('conv1d', [8, 2], FILTER, {
  ...DILATION,
  'causal padding': { padding: 'causal' },
  'causal with strides': { padding: 'causal', strides: 3 },
  'causal with dilation': { padding: 'causal', dilationRate: 4 },
});
dilated('conv2d', IMAGE, FILTER, {
  ...DILATION,
  'dilation with channels first': {
    dilationRate: [1, 2],
    padding: 'same',
    dataFormat: 'channelsFirst',
    activation: 'relu',
  },
});
dilated('conv3d', VOLUME, { filters: 2, kernelSize: 2 }, DILATION);
dilated('separableConv2d', IMAGE, FILTER, DILATION);
layer('conv3dTranspose', [2, 3, 2, 2], { filters: 2, kernelSize: 2 }, undefined, 'noGradient');
layer('cropping2D', IMAGE, {
  cropping: [
    [1, 2],
    [0, 1],
  ],
});
layer('zeroPadding2d', IMAGE, {
  padding: [
    [1, 2],
    [0, 1],
  ],
});
add('upSampling2d', '', () => behindDense([2, 2, 3], layers.upSampling2d({ size: [2, 3] })), {
  twin: () =>
    behindDense(
      [2, 2, 3],
      lambda((x) => x.gather([0, 0, 1, 1], 1).gather([0, 0, 0, 1, 1, 1], 2), [4, 6, 3]),
    ),
});
layer('upSampling2d', [3, 3, 2], { size: [2, 3] }, { bilinear: { interpolation: 'bilinear' } });

group = 'Pooling';
const POOLS = {
  '': {},
  overlapping: { poolSize: 3, strides: 1 },
  'same padding': { poolSize: 3, strides: 2, padding: 'same' },
};
for (const kind of ['max', 'average']) {
  layer(`${kind}Pooling1d`, [7, 2], { poolSize: 2 }, POOLS);
  layer(`${kind}Pooling2d`, IMAGE, { poolSize: 2 }, { ...POOLS, ...CHANNELS_FIRST });
  layer(`${kind}Pooling3d`, VOLUME, { poolSize: 2 }, POOLS);
}
for (const kind of ['Max', 'Average']) {
  layer(`global${kind}Pooling1d`, SEQUENCE);
  layer(`global${kind}Pooling2d`, IMAGE);
}

group = 'Normalisation';
const BATCH_STATISTICS = { rowCounts: [1, 3, 5] };
add('batchNormalization', '', () => behindDense([3], layers.batchNormalization(), dense(2)), BATCH_STATISTICS);
layer('batchNormalization', IMAGE, {}, { 'on images': {} });
add('batchNormalization', 'channels first', () => behindDense(IMAGE, layers.batchNormalization({ axis: 1 })), {
  twin: () =>
    behindDense(
      IMAGE,
      layers.permute({ dims: [2, 3, 1] }),
      layers.batchNormalization(),
      layers.permute({ dims: [3, 1, 2] }),
    ),
});
layer('batchNormalization', [3], {}, { 'without scale or center': { scale: false } }, 'brokenInTfjs');
layer('layerNormalization', SEQUENCE, {}, { '': {}, 'several axes': { axis: [1, 2] } });
layer('layerNormalization', [3], {}, { 'without scale or center': { scale: false } }, 'brokenInTfjs');

group = 'Recurrent';
const RECURRENCES = {
  '': {},
  sequences: { returnSequences: true },
  backwards: { goBackwards: true },
  dropout: { dropout: 0.3, recurrentDropout: 0.3 },
};
const masked = (recurrent) => chain([4], layers.embedding({ inputDim: 4, outputDim: 3, maskZero: true }), recurrent);
for (const name of ['simpleRNN', 'gru', 'lstm']) {
  layer(name, [3, 2], { units: 3 }, RECURRENCES);
  add(name, 'masked', () => masked(layers[name]({ units: 2, returnSequences: true })));
  add(`${name}Cell`, '', () =>
    behindDense([2, 2], layers.rnn({ cell: layers[`${name}Cell`]({ units: 2, dropout: 0.3 }) })),
  );
}
add('lstm', 'initial and returned state', () => {
  const inputs = [tf.input({ shape: [3, 2] }), tf.input({ shape: [2, 2] })];
  const [, ...initialState] = layers.lstm({ units: 3, returnState: true }).apply(inputs[0]);
  return tf.model({ inputs, outputs: layers.lstm({ units: 3 }).apply(inputs[1], { initialState }) });
});
add(
  'lstm',
  'stateful',
  () => tf.sequential({ layers: [layers.lstm({ units: 2, stateful: true, batchInputShape: [2, 3, 2] })] }),
  {
    outcome: 'refused',
  },
);
const cells = () => [layers.gruCell({ units: 3 }), layers.lstmCell({ units: 2 })];
add('rnn', '', () => behindDense([2, 2], layers.rnn({ cell: cells() })));
add('stackedRNNCells', '', () => behindDense([2, 2], layers.rnn({ cell: layers.stackedRNNCells({ cells: cells() }) })));
layer(
  'convLstm2d',
  [2, 4, 4, 2],
  { filters: 2, kernelSize: 2 },
  { '': {}, sequences: { returnSequences: true, padding: 'same' } },
);
const twoWay = (mergeMode) =>
  layers.bidirectional({ layer: layers.gru({ units: 2, returnSequences: true }), mergeMode });
add('bidirectional', '', () => behindDense([3, 2], twoWay('concat')));
add('bidirectional', 'masked', () => masked(twoWay('ave')));
add('timeDistributed', '', () => behindDense([3, 4, 3, 2], layers.timeDistributed({ layer: layers.conv2d(FILTER) })));
add('masking', 'on the input', () => chain(SEQUENCE, layers.masking(), layers.gru({ units: 2 })), {
  prepare: ({ inputs }) => inputs[0].fill(0, 6, 15),
});
layer('masking', SEQUENCE, {}, { 'after a trained layer': {} }, 'noGradient');

group = 'Merging';
function merge(name: string, variant: string, shape: number[], options = {}) {
  add(name, variant, () => {
    const inputs = [tf.input({ shape }), tf.input({ shape })];
    return tf.model({ inputs, outputs: layers[name](options).apply(inputs.map((input) => dense(3).apply(input))) });
  });
}
for (const name of ['add', 'average', 'concatenate', 'maximum', 'minimum', 'multiply']) merge(name, '', SEQUENCE);
merge('dot', '', [4], { axes: -1 });
merge('dot', 'normalised', SEQUENCE, { axes: 2, normalize: true });

group = 'Noise';
layer('dropout', SEQUENCE, { rate: 0.4 }, { '': {}, 'noise shape': { noiseShape: [null, 1, 3] }, seed: { seed: 5 } });
for (const name of ['spatialDropout1d', 'gaussianDropout', 'alphaDropout']) layer(name, SEQUENCE, { rate: 0.4 });
layer('gaussianNoise', SEQUENCE, { stddev: 0.5 });

group = 'Activation layers';
for (const name of ['elu', 'leakyReLU', 'softmax']) layer(name, [4]);
layer('reLU', SEQUENCE, {}, { '': {}, capped: { maxValue: 0.5 } });
layer('prelu', SEQUENCE, {}, { '': {}, 'shared axes': { sharedAxes: [1] } });
add('thresholdedReLU', 'on the input', () => chain([3], layers.thresholdedReLU({ theta: 0.3 }), dense(2)));
layer('thresholdedReLU', [3], { theta: 0.3 }, { 'after a trained layer': {} }, 'noGradient');

group = 'Preprocessing';
layer('rescaling', IMAGE, { scale: 0.5, offset: -1 });
layer('resizing', IMAGE, { height: 4, width: 9 }, undefined, 'brokenInTfjs');
layer('randomWidth', IMAGE, { factor: 0.3 }, undefined, 'brokenInTfjs');
add('centerCrop', 'on the input', () => chain(IMAGE, layers.centerCrop({ height: 3, width: 4 }), dense(2)));
add(
  'categoryEncoding',
  '',
  () => chain([3], layers.categoryEncoding({ numTokens: 4, outputMode: 'count' }), dense(2)),
  {
    outcome: 'eager',
    prepare: ({ inputs }) => inputs[0].set(inputs[0].map((_, i) => (i * i) % 3)),
  },
);

group = 'Models';
add('shared layers', '', () => {
  const inputs = [tf.input({ shape: [2] }), tf.input({ shape: [3] })];
  const shared = [
    layers.embedding({ inputDim: 5, outputDim: 3 }),
    layers.batchNormalization(),
    layers.globalMaxPooling1d(),
  ];
  const branches = inputs.map((input) => shared.reduce((x, next) => next.apply(x), input));
  return tf.model({ inputs, outputs: layers.multiply().apply(branches) });
});
add('frozen layers', '', () =>
  behindDense(SEQUENCE, dense(3, { trainable: false }), layers.batchNormalization({ trainable: false }), dense(2)),
);
add('nested models', '', () =>
  behindDense(
    [3],
    tf.sequential({ layers: [dense(4, { inputShape: [3], biasRegularizer: 'l1l2' })] }),
    chain([4], dense(2)),
  ),
);
add('several inputs and outputs', '', () => {
  const inputs = [tf.input({ shape: [2] }), tf.input({ shape: [3] })];
  const trunk = dense(4).apply(layers.concatenate().apply(inputs));
  const model = tf.model({ inputs, outputs: [dense(3, { activation: 'softmax' }).apply(trunk), trunk] });
  return { model, losses: ['sparseCategoricalCrossentropy', 'meanAbsoluteError'], lossWeights: [0.25, 2] };
});
add('residual connections', '', () => {
  const inputs = tf.input({ shape: IMAGE });
  const convolve = (x) =>
    layers.batchNormalization().apply(layers.conv2d({ ...FILTER, padding: 'same', useBias: false }).apply(x));
  const skip = layers.reLU().apply(convolve(inputs));
  return tf.model({ inputs, outputs: layers.reLU().apply(layers.add().apply([skip, convolve(skip)])) });
});
add('custom layers', '', () =>
  behindDense(
    [3],
    lambda((x) => x.sin().mul(x.sub(x.mean(0)))),
  ),
);
add('custom layers', 'attention', () => behindDense([3, 4], new SelfAttention({ heads: 2 })));

group = 'Activations';
const ACTIVATIONS =
  'elu gelu gelu_new hardSigmoid linear logSoftmax mish relu relu6 selu sigmoid softmax softplus softsign swish tanh';
for (const activation of ACTIVATIONS.split(' ')) {
  add(activation, '', () => chain([6], layers.rescaling({ scale: 4 }), dense(5, { activation })));
}

group = 'Losses';
function loss(name: string, variant: string, activation: string, request: Partial<Request>, more?: Partial<Entry>) {
  add(name, variant, () => ({ model: chain([4], dense(3, { activation })), ...request }), more);
}
const ANY_OUTPUT =
  'categoricalHinge cosineProximity hinge logcosh meanAbsoluteError meanAbsolutePercentageError meanSquaredError squaredHinge';
for (const name of ANY_OUTPUT.split(' ')) loss(name, '', 'linear', { losses: [name] });
for (const name of ['binaryCrossentropy', 'meanSquaredLogarithmicError', 'poisson'])
  loss(name, '', 'sigmoid', { losses: [name] });
for (const name of ['categoricalCrossentropy', 'sparseCategoricalCrossentropy', 'kullbackLeiblerDivergence']) {
  loss(name, '', 'softmax', { losses: [name] });
}
add('sparseCategoricalCrossentropy', 'on sequences', () => ({
  model: chain(SEQUENCE, dense(5, { activation: 'softmax' })),
  losses: ['sparseCategoricalCrossentropy'],
}));
const ON_PROBABILITIES = {
  binaryCrossentropy: (y, logits) => tf.metrics.binaryCrossentropy(y, logits.sigmoid()),
  categoricalCrossentropy: (y, logits) => tf.metrics.categoricalCrossentropy(y, logits.softmax()),
  sparseCategoricalCrossentropy: (y, logits) =>
    tf.metrics.categoricalCrossentropy(tf.oneHot(y.flatten().toInt(), 3), logits.softmax()),
};
for (const [name, reference] of Object.entries(ON_PROBABILITIES)) {
  loss(name, 'from logits', 'linear', { losses: [name], fromLogits: true }, { referenceLosses: [reference] });
}
for (const name of [
  'absoluteDifference',
  'hingeLoss',
  'huberLoss',
  'logLoss',
  'meanSquaredError',
  'sigmoidCrossEntropy',
  'softmaxCrossEntropy',
]) {
  loss(`tf.losses.${name}`, '', 'sigmoid', { losses: [tf.losses[name]] });
}
loss('custom losses', '', 'linear', { losses: [(y, x) => x.sub(y).abs().pow(1.5).sum(-1)] });

group = 'Regularisers';
for (const name of Object.keys(tf.regularizers)) {
  add(name, '', () => chain([4], dense(3, { kernelRegularizer: tf.regularizers[name]({ l1: 0.3, l2: 0.2 }) })));
}

group = 'Constraints';
for (const name of Object.keys(tf.constraints)) {
  const limits = { minValue: 0.3, maxValue: 0.4, rate: 0.8 };
  add(name, '', () => behindDense([4], dense(3, { kernelConstraint: tf.constraints[name](limits) })));
}
