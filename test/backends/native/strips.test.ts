/** The layer tests and the random graphs run in strips too. These tests cover when a step chooses strips. */
import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { nativeBackend } from '../../../src/backends/native/backend.ts';
import { compile } from '../../../src/compiler/compile.ts';
import { withDefaults } from '../../compiler/oracle.ts';
import { processors } from './processors.ts';

async function rowsAtATime(inputShape: number[], units: number, maxRows: number) {
  const layers = [{ inputShape }, {}, {}].map((first) => tf.layers.dense({ ...first, units, activation: 'tanh' }));
  const { program } = await compile(withDefaults({ model: tf.sequential({ layers }) }));
  const kernels = await nativeBackend(processors[0]).describe(program, { threads: 1, maxRows });
  return Number(/(\d+) at a time/.exec(kernels)?.[1] ?? maxRows);
}

test('large activations under small weights go a few rows at a time', async () => {
  expect(await rowsAtATime([200, 64], 64, 64)).toBeLessThanOrEqual(4);
});

test('a small batch, and one that its weights outweigh, stay whole', async () => {
  expect([await rowsAtATime([64], 64, 128), await rowsAtATime([8], 3000, 90)]).toEqual([128, 90]);
});

test.each([1, 2, 8])("a large model's step takes less than a quarter of its size, on %i threads", async (threads) => {
  const layers = [{ inputShape: [4096] }, {}, {}, {}].map((first) =>
    tf.layers.dense({ ...first, units: 4096, activation: 'relu', kernelInitializer: 'zeros' }),
  );
  const model = tf.sequential({ layers });
  const { program } = await compile(withDefaults({ model }));
  const [weights, gradients] = [0, 1].map(() => new Float32Array(model.countParams()));
  const workspace = nativeBackend(processors[0]).open({ threads, floats: 0 });
  const runner = await workspace.openTraining(program, { maxRows: 64, weights, gradients });
  await runner.dispose();
  workspace.dispose();
  model.dispose();
  expect(runner.scratchBytes / weights.byteLength).toBeLessThan(0.25);
});
