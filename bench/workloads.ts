import type * as tfjs from '@tensorflow/tfjs';
import { selfAttention } from './self-attention.ts';

type Tfjs = typeof tfjs;

export interface WorkloadInput {
  readonly name: string;
  readonly shape: readonly number[];
  /** Present when the input holds ids, which are below this number. */
  readonly ids?: number;
}

/** Every workload trains in float32 with dense Adam or AdamW and softmax cross-entropy. The Python peers mirror the models. */
export interface Workload {
  readonly batchSize: number;
  readonly stepsPerEpoch: number;
  readonly inputs: readonly WorkloadInput[];
  readonly classes: number;
  /** When present, the optimizer is AdamW with this decay on every weight, after clipping by the global norm. */
  readonly adamW?: { readonly weightDecay: number; readonly clipNorm: number };
  /** Takes the library as an argument because tfjs-node brings a copy of its own. */
  model(tf: Tfjs): tfjs.LayersModel;
}

export const learningRate = 1e-3;

export function through(
  input: tfjs.SymbolicTensor | tfjs.SymbolicTensor[],
  ...layers: tfjs.layers.Layer[]
): tfjs.SymbolicTensor {
  return layers.reduce((value, layer) => layer.apply(value) as tfjs.SymbolicTensor, input) as tfjs.SymbolicTensor;
}

function hidden(tf: Tfjs, ...widths: number[]): tfjs.layers.Layer[] {
  return widths.map((units) => tf.layers.dense({ units, activation: 'relu' }));
}

export function classifier(
  tf: Tfjs,
  inputs: tfjs.SymbolicTensor[],
  features: tfjs.SymbolicTensor,
  units: number,
): tfjs.LayersModel {
  return tf.model({ inputs, outputs: through(features, tf.layers.dense({ units, activation: 'softmax' })) });
}

function perceptron(
  features: number,
  widths: number[],
  classes: number,
): Pick<Workload, 'inputs' | 'classes' | 'model'> {
  return {
    inputs: [{ name: 'features', shape: [features] }],
    classes,
    model(tf) {
      const input = tf.input({ shape: [features] });
      return classifier(tf, [input], through(input, ...hidden(tf, ...widths)), classes);
    },
  };
}

/** Neural collaborative filtering: a perceptron over embeddings, joined with a product of embeddings. */
export function recommender(users: number, items: number, batchSize: number): Workload {
  return {
    batchSize,
    stepsPerEpoch: 200,
    inputs: [
      { name: 'user', shape: [1], ids: users },
      { name: 'item', shape: [1], ids: items },
    ],
    classes: 2,
    model(tf) {
      const inputs = [users, items].map(() => tf.input({ shape: [1], dtype: 'int32' }));
      const embed = (outputDim: number): tfjs.SymbolicTensor[] =>
        [users, items].map((inputDim, index) =>
          through(inputs[index], tf.layers.embedding({ inputDim, outputDim }), tf.layers.flatten()),
        );
      const deep = through(embed(64), tf.layers.concatenate(), ...hidden(tf, 128, 64, 32));
      const product = through(embed(32), tf.layers.multiply());
      return classifier(tf, inputs, through([deep, product], tf.layers.concatenate()), 2);
    },
  };
}

const lenet: Workload = {
  batchSize: 128,
  stepsPerEpoch: 40,
  inputs: [{ name: 'image', shape: [28, 28, 1] }],
  classes: 10,
  model(tf) {
    const input = tf.input({ shape: [28, 28, 1] });
    const stages = [20, 50].flatMap((filters) => [
      tf.layers.conv2d({ filters, kernelSize: 5, activation: 'relu' }),
      tf.layers.maxPooling2d({ poolSize: 2 }),
    ]);
    return classifier(tf, [input], through(input, ...stages, tf.layers.flatten(), ...hidden(tf, 500)), 10);
  },
};

const resnet: Workload = {
  batchSize: 64,
  stepsPerEpoch: 10,
  inputs: [{ name: 'image', shape: [32, 32, 3] }],
  classes: 10,
  model(tf) {
    const normalised = (filters: number, kernelSize: number, strides: number): tfjs.layers.Layer[] => [
      tf.layers.conv2d({ filters, kernelSize, strides, padding: 'same', useBias: false }),
      tf.layers.batchNormalization(),
    ];
    const relu = (): tfjs.layers.Layer => tf.layers.activation({ activation: 'relu' });
    const input = tf.input({ shape: [32, 32, 3] });
    let value = through(input, ...normalised(16, 3, 1), relu());
    for (const filters of [16, 32, 64]) {
      const stride = filters === 16 ? 1 : 2;
      const residual = through(value, ...normalised(filters, 3, stride), relu(), ...normalised(filters, 3, 1));
      const shortcut = stride === 1 ? value : through(value, ...normalised(filters, 1, stride));
      value = through([residual, shortcut], tf.layers.add(), relu());
    }
    return classifier(tf, [input], through(value, tf.layers.globalAveragePooling2d({})), 10);
  },
};

export function textClassifier(steps: number): Workload {
  return {
    batchSize: 64,
    stepsPerEpoch: 20,
    inputs: [{ name: 'tokens', shape: [steps], ids: 10_000 }],
    classes: 2,
    model(tf) {
      const input = tf.input({ shape: [steps], dtype: 'int32' });
      const summary = through(
        input,
        tf.layers.embedding({ inputDim: 10_000, outputDim: 64 }),
        tf.layers.lstm({ units: 128, recurrentActivation: 'sigmoid', recurrentInitializer: 'glorotUniform' }),
      );
      return classifier(tf, [input], summary, 2);
    },
  };
}

/** Dropout is on the residual branches only: on the attention weights it would cost PyTorch its fused attention. */
const transformer: Workload = {
  batchSize: 32,
  stepsPerEpoch: 20,
  inputs: [{ name: 'tokens', shape: [64], ids: 8000 }],
  classes: 2,
  adamW: { weightDecay: 0.01, clipNorm: 1 },
  model(tf) {
    const residual = (value: tfjs.SymbolicTensor, ...branch: tfjs.layers.Layer[]): tfjs.SymbolicTensor =>
      through(
        [value, through(value, ...branch, tf.layers.dropout({ rate: 0.1 }))],
        tf.layers.add(),
        tf.layers.layerNormalization({ epsilon: 1e-5 }),
      );
    const input = tf.input({ shape: [64], dtype: 'int32' });
    let value = through(input, tf.layers.embedding({ inputDim: 8000, outputDim: 128 }));
    for (let block = 0; block < 2; block++) {
      value = residual(value, selfAttention(tf, 4));
      value = residual(value, tf.layers.dense({ units: 512, activation: 'gelu' }), tf.layers.dense({ units: 128 }));
    }
    return classifier(tf, [input], through(value, tf.layers.globalAveragePooling1d()), 2);
  },
};

export const workloads: Readonly<Record<string, Workload>> = {
  mlp: { batchSize: 128, stepsPerEpoch: 1000, ...perceptron(108, [128, 64], 2) },
  wide: { batchSize: 256, stepsPerEpoch: 40, ...perceptron(784, [1024, 512], 10) },
  ncf: recommender(6040, 3706, 1024),
  lenet,
  resnet,
  lstm: textClassifier(50),
  transformer,
};
