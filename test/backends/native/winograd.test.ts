import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { nativeBackend } from '../../../src/backends/native/backend.ts';
import { compile } from '../../../src/compiler/compile.ts';
import { expectSameAsTfjs, withDefaults } from '../../compiler/oracle.ts';
import { nativeTargets } from '../../compiler/targets.ts';
import { processors } from './processors.ts';

/** The dense layer makes the convolution's input need a gradient. */
function modelOf(area: number[], channels: number, layer) {
  return tf.sequential({ layers: [tf.layers.dense({ inputShape: [...area, 2], units: channels }), layer] });
}

const conv2d = (options) => tf.layers.conv2d({ filters: 16, kernelSize: 3, ...options });

/** A direct convolution has no `multiplyAdd` outside its products. */
async function transformsIn(model) {
  const { program } = await compile(withDefaults({ model }));
  const kernels = await nativeBackend(processors[0]).describe(program, { threads: 1, maxRows: 8 });
  return kernels.split('\n').filter((line) => line.includes('multiplyAdd')).length;
}

test.each([
  ['3×3 with padding', [6, 8], 16, () => conv2d({ padding: 'same' })],
  ['a last tile that is not full, and odd channels', [3, 7], 17, () => conv2d({ filters: 19, padding: 'same' })],
  ['3×3 without padding', [4, 8], 16, () => conv2d({})],
  ['5×5', [6, 12], 20, () => conv2d({ kernelSize: 5 })],
  ['an even filter', [3, 5], 16, () => conv2d({ kernelSize: [2, 4], padding: 'same' })],
  ['1×7', [2, 4], 16, () => conv2d({ kernelSize: [1, 7], padding: 'same' })],
  ['a stride down the image', [5, 4], 16, () => conv2d({ strides: [2, 1], padding: 'same' })],
  ['a transposed one', [2, 4], 16, () => tf.layers.conv2dTranspose({ filters: 16, kernelSize: 3, padding: 'same' })],
  ['a volume', [2, 2, 4], 16, () => tf.layers.conv3d({ filters: 16, kernelSize: [2, 1, 3], padding: 'same' })],
])('a Winograd convolution has the values and gradients of eager tfjs: %s', async (_, area, channels, layer) => {
  const model = modelOf(area, channels, layer());
  expect(await transformsIn(model)).toBeGreaterThanOrEqual(5);
  await expectSameAsTfjs({ model, targets: nativeTargets }, { rowCounts: [3] });
});

test('sequences and thin images keep direct convolutions', async () => {
  const sequence = modelOf([16], 16, tf.layers.conv1d({ filters: 16, kernelSize: 3 }));
  const thin = modelOf([8, 8], 3, conv2d({ padding: 'same' }));
  expect([await transformsIn(sequence), await transformsIn(thin)]).toEqual([0, 0]);
});
