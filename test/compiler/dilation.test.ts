import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { catalogue } from './catalogue.ts';
import { temporalNetwork, undilated, zeroStuffed } from './dilation.ts';
import { behindDense, chain, lambda } from './models.ts';
import { expectSameAsTfjs, expectSamePredictions, withDefaults } from './oracle.ts';

const entries = catalogue.filter(({ variant }) => /dilation|causal/.test(variant));

describe.each(entries)('$name with $variant', (entry) => {
  test('trains on the tfjs engine', () => expectSameAsTfjs({ ...entry.request(), engine: 'tfjs' }, entry));
  test('exports', () => expectSamePredictions(entry.request().model));
});

test.each(['compiled', 'tfjs'] as const)('a temporal convolutional network trains on the %s engine', async (engine) => {
  await expectSameAsTfjs({ model: temporalNetwork(), engine }, { twin: () => temporalNetwork(undilated) });
});

test('a temporal convolutional network exports', () => expectSamePredictions(temporalNetwork()));

test('a dilated depthwise convolution in a custom layer has a gradient', async () => {
  const filter = tf.randomUniform([2, 3, 3, 2], -1, 1, 'float32', 1);
  const modelOf = (convolve) => behindDense([7, 6, 3], lambda(convolve, [7, 6, 6]));
  await expectSameAsTfjs(
    { model: modelOf((x) => tf.depthwiseConv2d(x, filter, 1, 'same', 'NHWC', [3, 2])) },
    { twin: () => modelOf((x) => tf.depthwiseConv2d(x, zeroStuffed(filter, [3, 2]), 1, 'same')) },
  );
});

test('a causal convolution keeps the length and sees only the past', () => {
  const options = { filters: 1, kernelSize: 2, dilationRate: 2, padding: 'causal', kernelInitializer: 'ones' } as const;
  const model = chain([5, 1], tf.layers.conv1d(options));
  expect(model.outputShape).toEqual([null, 5, 1]);
  expect([...model.predict(tf.tensor([1, 2, 4, 8, 16], [1, 5, 1])).dataSync()]).toEqual([1, 2, 5, 10, 20]);
});

test('a causal layer that got its length from tfjs alone is refused', async () => {
  const layer = tf.layers.conv1d({ filters: 1, kernelSize: 2, name: 'early' });
  const model = chain([5, 1], layer);
  layer.padding = 'causal';
  await expect(compile(withDefaults({ model }))).rejects.toThrow(/"early".*import 'shardfit\/causal-padding' before/);
});
