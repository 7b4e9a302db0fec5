/** Models that the back end was not tuned on, with odd widths and other layers. They show whether its speed is general. */
import { classifier, through, type Workload, workloads } from './workloads.ts';

const gated: Workload = {
  batchSize: 200,
  stepsPerEpoch: 100,
  inputs: [{ name: 'features', shape: [73] }],
  classes: 5,
  model(tf) {
    const { layers } = tf;
    const input = tf.input({ shape: [73] });
    const trunk = through(input, layers.dense({ units: 301, activation: 'selu' }), layers.layerNormalization());
    const halves = (['swish', 'sigmoid'] as const).map((activation) =>
      through(trunk, layers.dense({ units: 151, activation })),
    );
    const branch = through(halves, layers.multiply(), layers.dropout({ rate: 0.2 }), layers.dense({ units: 301 }));
    return classifier(tf, [input], through([trunk, branch], layers.add()), 5);
  },
};

const separable: Workload = {
  batchSize: 40,
  stepsPerEpoch: 20,
  inputs: [{ name: 'image', shape: [45, 45, 3] }],
  classes: 7,
  model(tf) {
    const { layers } = tf;
    const input = tf.input({ shape: [45, 45, 3] });
    const stem = layers.conv2d({ filters: 19, kernelSize: 3, strides: 2, activation: 'elu' });
    const stages = [37, 75].flatMap((filters) => [
      layers.separableConv2d({ filters, kernelSize: 3, padding: 'same', useBias: false }),
      layers.batchNormalization(),
      layers.reLU({ maxValue: 6 }),
      layers.averagePooling2d({ poolSize: 3, strides: 2 }),
    ]);
    return classifier(tf, [input], through(input, stem, ...stages, layers.flatten()), 7);
  },
};

const bigru: Workload = {
  batchSize: 48,
  stepsPerEpoch: 20,
  inputs: [{ name: 'tokens', shape: [37], ids: 5003 }],
  classes: 3,
  model(tf) {
    const { layers } = tf;
    const input = tf.input({ shape: [37], dtype: 'int32' });
    const gru = layers.gru({
      units: 53,
      returnSequences: true,
      recurrentActivation: 'sigmoid',
      recurrentInitializer: 'glorotUniform',
    });
    const features = through(
      input,
      layers.embedding({ inputDim: 5003, outputDim: 45 }),
      layers.bidirectional({ layer: gru as never, mergeMode: 'concat' }),
      layers.conv1d({ filters: 29, kernelSize: 5, activation: 'tanh' }),
      layers.globalMaxPooling1d(),
    );
    return classifier(tf, [input], features, 3);
  },
};

export const unlikeWorkloads: Readonly<Record<string, Workload>> = { gated, separable, bigru };
export const everyWorkload: Readonly<Record<string, Workload>> = { ...workloads, ...unlikeWorkloads };
