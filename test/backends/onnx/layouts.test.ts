import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { graphFor } from '../../../src/backends/onnx/choice.ts';
import { graphOf } from '../../../src/backends/onnx/graph.ts';
import { specialise } from '../../../src/backends/onnx/specialise.ts';
import { chain, dense, lenet } from '../../compiler/models.ts';
import { expectSameAsTfjs, openSeeded } from '../../compiler/oracle.ts';
import { onnxTarget } from '../../compiler/targets.ts';
import { emulateNchwc } from './emulate-nchwc.ts';
import { residualNetwork } from './models.ts';

vi.mock('../../../src/backends/onnx/choice.ts', { spy: true });

const { layers } = tf;

class LearnedImage extends layers.Layer {
  static className = 'LearnedImage';

  build() {
    this.addWeight('image', [1, 6, 6, 2], 'float32', tf.initializers.ones());
    this.addWeight('filter', [3, 3, 2, 3], 'float32', tf.initializers.ones());
  }

  call(inputs) {
    const [image, filter] = this.getWeights();
    return [inputs].flat()[0].mul(tf.maxPool(tf.conv2d(image, filter, 1, 'valid'), 2, 2, 'valid').flatten());
  }
}

const onlyGraph =
  (lower) =>
  async ({ plan }) =>
    graphOf(lower(plan));

const targets = {
  'this processor': undefined,
  'standard operators': onlyGraph((plan) => specialise(plan)),
  'channel packs of 8, emulated': onlyGraph((plan) => emulateNchwc(specialise(plan, 8), 8)),
  'channel packs of 16, emulated': onlyGraph((plan) => emulateNchwc(specialise(plan, 16), 16)),
};

function choose(target) {
  vi.mocked(graphFor).mockReset();
  if (targets[target]) vi.mocked(graphFor).mockImplementation(targets[target]);
}

const upTo = (max: number, min = 1) => fc.integer({ min, max });
const pair = (max: number, min = 1) => fc.tuple(upTo(max, min), upTo(max, min));
const padding = fc.constantFrom('valid', 'same');
const channels = fc.constantFrom(1, 3, 8, 14, 16, 17);
const activation = fc.constantFrom('relu', 'tanh', 'linear');
const window = { kernelSize: pair(3), strides: pair(3), padding };
const pool = { poolSize: pair(3), strides: fc.option(pair(3), { nil: undefined, freq: 2 }), padding };
const spatialLayer = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.tuple(
      fc.constant('conv2d'),
      fc.record({ ...window, filters: channels, activation, useBias: fc.boolean() }),
    ),
  },
  {
    weight: 1,
    arbitrary: fc.tuple(fc.constant('conv2dTranspose'), fc.record({ ...window, strides: pair(2), filters: channels })),
  },
  {
    weight: 1,
    arbitrary: fc.tuple(fc.constant('depthwiseConv2d'), fc.record({ ...window, depthMultiplier: upTo(2) })),
  },
  { weight: 2, arbitrary: fc.tuple(fc.constant('maxPooling2d'), fc.record(pool)) },
  { weight: 1, arbitrary: fc.tuple(fc.constant('averagePooling2d'), fc.record(pool)) },
);

describe.each(Object.keys(targets).map((target, seed) => [target, seed]))('on %s', (target, seed) => {
  test('any window, stride, padding and channel count gives the values and gradients of tfjs', async () => {
    choose(target);
    const cases = fc.asyncProperty(pair(7, 3), channels, spatialLayer, async (area, filters, [kind, options]) => {
      const first = layers.conv2d({ filters, kernelSize: 1, activation: 'relu' });
      await expectSameAsTfjs(
        { targets: [onnxTarget], model: chain([...area, 2], first, layers[kind]({ ...options })) },
        { rowCounts: [3] },
      );
    });
    await fc.assert(cases, { seed, numRuns: 20 });
  });

  test('any convolution before pooling gives the gradients of tfjs', async () => {
    choose(target);
    const convolution = fc.record({
      ...window,
      kernelSize: pair(4),
      strides: pair(2),
      filters: channels,
      activation: fc.constantFrom('relu', 'linear'),
    });
    const cases = fc.asyncProperty(
      pair(13, 9),
      channels,
      convolution,
      pair(3, 2),
      fc.boolean(),
      async (area, inputs, options, poolSize, isFirst) => {
        const before = isFirst ? [] : [layers.conv2d({ filters: inputs, kernelSize: 1 })];
        const model = chain(
          [...area, inputs],
          ...before,
          layers.conv2d({ ...options }),
          layers.maxPooling2d({ poolSize }),
        );
        await expectSameAsTfjs({ targets: [onnxTarget], model }, { rowCounts: [3, 1] });
      },
    );
    await fc.assert(cases, { seed, numRuns: 15 });
  });

  test('an image that is a weight may be convolved and pooled', async () => {
    choose(target);
    await expectSameAsTfjs({ targets: [onnxTarget], model: chain([12], new LearnedImage({})) });
  });

  test('a residual network trains, whether or not the rows fill whole channel packs', async () => {
    choose(target);
    await expectSameAsTfjs({ targets: [onnxTarget], model: residualNetwork() }, { rowCounts: [2, 16, 17] });
  });

  test('of equal maxima in a window, the first gets the gradient', async () => {
    choose(target);
    // Inputs with the same sum but different parts make a wrong choice show in the filter's gradient.
    const sum = layers.conv2d({ filters: 1, kernelSize: 1, useBias: false });
    const model = chain([6, 7, 2], sum, layers.maxPooling2d({ poolSize: [2, 3] }), layers.flatten(), dense(1));
    const { runner, weights, gradients } = await openSeeded({ targets: [onnxTarget], model }, 1);
    weights.fill(1);
    runner.labels[0].fill(0);
    runner.rowWeights.fill(1);
    for (let pixel = 0; pixel < 42; pixel++)
      runner.inputs[0].set([pixel, (pixel % 5 === 0 ? 0 : 1) - pixel], 2 * pixel);
    await runner.step({ rows: 1, penaltyScale: 1, seed: 0, step: 0 });
    const firstMaxima = [1, 3, 14, 17, 28, 31].reduce((total, pixel) => total + pixel);
    expect([...gradients.subarray(0, 2)]).toEqual([14 * firstMaxima, 14 * (6 - firstMaxima)]);
  });

  test.each([Number.NaN, Number.POSITIVE_INFINITY])('an image of %s gives a loss that is not finite', async (pixel) => {
    choose(target);
    const { runner } = await openSeeded({ targets: [onnxTarget], model: lenet() });
    runner.inputs[0].fill(pixel);
    const { objective } = await runner.step({ rows: 8, penaltyScale: 1, seed: 0, step: 0 });
    expect(Number.isFinite(objective)).toBe(false);
  });

  test('a step gives the same bits when it is run again', async () => {
    choose(target);
    const { runner, gradients } = await openSeeded({ targets: [onnxTarget], model: lenet() }, 33);
    const step = () => runner.step({ rows: 33, penaltyScale: 1, seed: 0, step: 0 }).then(() => gradients.slice());
    expect(await step()).toEqual(await step());
  });
});

test.runIf(process.arch === 'x64')('an x64 processor takes an NCHWc graph', async () => {
  choose('this processor');
  const { program } = (await openSeeded({ targets: [onnxTarget], model: lenet() })).compiled;
  expect(Buffer.from((await graphFor(program)).onnx).includes('com.microsoft.nchwc')).toBe(true);
});
