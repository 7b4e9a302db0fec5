import * as tf from '@tensorflow/tfjs';
import { chain, dense } from '../../compiler/models.ts';

const { layers } = tf;

export function residualNetwork() {
  const normalised = (x, filters, kernelSize, strides) =>
    layers
      .batchNormalization()
      .apply(layers.conv2d({ filters, kernelSize, strides, padding: 'same', useBias: false }).apply(x));
  const inputs = tf.input({ shape: [4, 4, 3] });
  const stem = layers.reLU().apply(normalised(inputs, 8, 3, 1));
  const joined = layers.add().apply([normalised(stem, 7, 3, 2), normalised(stem, 7, 1, 2)]);
  const pooled = layers.globalAveragePooling2d({}).apply(layers.reLU().apply(joined));
  return tf.model({ inputs, outputs: dense(3, { activation: 'softmax' }).apply(pooled) });
}

export function textClassifier() {
  return chain(
    [4],
    layers.embedding({ inputDim: 9, outputDim: 3 }),
    layers.lstm({ units: 4, recurrentInitializer: 'glorotUniform' }),
    dense(2, { activation: 'softmax' }),
  );
}

export function tagger() {
  return chain(
    [4, 3],
    layers.timeDistributed({ layer: dense(5) }),
    layers.flatten(),
    dense(2, { activation: 'softmax' }),
  );
}

export function widePerceptron() {
  return chain([5], dense(130, { activation: 'relu' }), dense(3, { activation: 'softmax' }));
}
