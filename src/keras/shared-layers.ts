/** The layers that both tfjs and Keras have, with the options that mean the same in both. */

export interface SharedLayer {
  /** By their names in Keras. */
  readonly options: readonly string[];
  /** Options that tfjs lacks or gets wrong, each with the only value at which tfjs and Keras agree. */
  readonly fixed?: Readonly<Record<string, string | number>>;
}

const weights = (...kinds: string[]): string[] =>
  kinds.flatMap((kind) => [`${kind}_regularizer`, `${kind}_constraint`]);
const layer = (options: readonly string[] = [], fixed?: SharedLayer['fixed']): SharedLayer => ({ options, fixed });
const each = (classNames: string, shared: SharedLayer): Record<string, SharedLayer> =>
  Object.fromEntries(classNames.split(' ').map((className) => [className, shared]));

const CHANNELS_LAST = { data_format: 'channels_last' };
const WINDOW = ['kernel_size', 'strides', 'padding', 'activation', 'use_bias', ...weights('bias')];
const CONVOLUTION = [...WINDOW, 'filters', ...weights('kernel')];
const POOLING = ['pool_size', 'strides', 'padding'];
const CELL = ['activation', 'use_bias', 'dropout', 'recurrent_dropout', ...weights('kernel', 'recurrent', 'bias')];
const GATED_CELL = [...CELL, 'recurrent_activation'];
const SEQUENCE = ['return_sequences', 'return_state', 'go_backwards'];
const HEADS = ['num_heads', 'key_dim', 'value_dim'];
const SCALED = ['axis', 'epsilon', 'center', 'scale'];

export const SHARED_LAYERS: ReadonlyMap<string, SharedLayer> = new Map(
  Object.entries({
    Dense: layer(['units', 'activation', 'use_bias', ...weights('kernel', 'bias')]),
    Embedding: layer(['input_dim', 'output_dim', 'mask_zero', ...weights('embeddings')]),
    Activation: layer(['activation']),
    Flatten: layer(['data_format']),
    Reshape: layer(['target_shape']),
    Permute: layer(['dims']),
    RepeatVector: layer(['n']),
    Masking: layer(['mask_value']),

    Conv1D: layer([...CONVOLUTION, 'dilation_rate'], { ...CHANNELS_LAST, groups: 1 }),
    ...each('Conv2D Conv3D', layer([...CONVOLUTION, 'dilation_rate', 'data_format'], { groups: 1 })),
    ...each('Conv2DTranspose Conv3DTranspose', layer([...CONVOLUTION, 'data_format'], { dilation_rate: 1, groups: 1 })),
    DepthwiseConv2D: layer([...WINDOW, 'data_format', 'depth_multiplier', ...weights('depthwise')], {
      dilation_rate: 1,
      groups: 1,
    }),
    SeparableConv2D: layer(
      [...WINDOW, 'filters', 'dilation_rate', 'depth_multiplier', ...weights('depthwise', 'pointwise')],
      { ...CHANNELS_LAST, groups: 1 },
    ),
    Cropping2D: layer(['cropping', 'data_format']),
    ZeroPadding2D: layer(['padding', 'data_format']),
    // Keras interpolates between the centres of pixels, and tfjs between their corners.
    UpSampling2D: layer(['size', 'data_format'], { interpolation: 'nearest' }),

    ...each('MaxPooling1D AveragePooling1D', layer(POOLING, CHANNELS_LAST)),
    ...each('MaxPooling2D AveragePooling2D MaxPooling3D AveragePooling3D', layer([...POOLING, 'data_format'])),
    ...each('GlobalMaxPooling1D GlobalAveragePooling1D', layer([], CHANNELS_LAST)),
    ...each('GlobalMaxPooling2D GlobalAveragePooling2D', layer(['data_format'])),

    BatchNormalization: layer([...SCALED, 'momentum', ...weights('beta', 'gamma')]),
    LayerNormalization: layer([...SCALED, 'beta_regularizer', 'gamma_regularizer']),
    Normalization: layer(['axis', 'invert']),
    MultiHeadAttention: layer([...HEADS, 'dropout', 'use_bias', ...weights('kernel', 'bias')]),

    SimpleRNNCell: layer([...CELL, 'units']),
    ...each('GRUCell LSTMCell', layer([...GATED_CELL, 'units'])),
    SimpleRNN: layer([...CELL, 'units', ...SEQUENCE]),
    ...each('GRU LSTM', layer([...GATED_CELL, 'units', ...SEQUENCE])),
    ConvLSTM2D: layer([...GATED_CELL, ...SEQUENCE, 'filters', 'kernel_size', 'strides', 'padding'], {
      ...CHANNELS_LAST,
      dilation_rate: 1,
    }),
    RNN: layer(SEQUENCE),
    StackedRNNCells: layer(),
    Bidirectional: layer(['merge_mode']),
    TimeDistributed: layer(),

    ...each('Add Average Maximum Minimum Multiply', layer()),
    Concatenate: layer(['axis']),
    Dot: layer(['axes', 'normalize']),

    ...each('Dropout AlphaDropout', layer(['rate', 'noise_shape'])),
    ...each('SpatialDropout1D GaussianDropout', layer(['rate'])),
    GaussianNoise: layer(['stddev']),

    ELU: layer([], { alpha: 1 }),
    LeakyReLU: layer(),
    PReLU: layer(['shared_axes', ...weights('alpha')]),
    ReLU: layer(['max_value']),
    ThresholdedReLU: layer(['theta']),

    Rescaling: layer(['scale', 'offset']),
    CategoryEncoding: layer(['num_tokens', 'output_mode']),
  }),
);

/** Whether an option is unset, or equals `expected` along every axis. */
export const isUnsetOr = (value: unknown, expected: unknown): boolean =>
  [value ?? expected].flat().every((item) => item === expected);

const SAME_ACTIVATIONS = 'linear relu relu6 elu selu gelu mish sigmoid softmax softplus softsign tanh'.split(' ');

/** Pairs of names in Keras 3 and tfjs. Where Keras has synonyms, export uses the first. */
export const ACTIVATIONS: readonly (readonly [keras: string, tfjs: string])[] = [
  ...SAME_ACTIVATIONS.map((name) => [name, name] as const),
  ['log_softmax', 'logSoftmax'],
  ['silu', 'swish'],
  ['swish', 'swish'],
  ['exponential', 'shardfitExponential'],
  ['leaky_relu', 'shardfitLeakyRelu'],
  ['hard_sigmoid', 'shardfitHardSigmoid'],
  ['hard_silu', 'shardfitHardSilu'],
  ['hard_swish', 'shardfitHardSilu'],
];

export const CONSTRAINTS: readonly string[] = ['MaxNorm', 'MinMaxNorm', 'NonNeg', 'UnitNorm'];
