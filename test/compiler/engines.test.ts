import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { serialize } from 'node:v8';
import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { behindDense, chain, dense, lenet, mlp, ncf } from './models.ts';
import { expectSameAsTfjs, openSeeded } from './oracle.ts';

const losses = ['sparseCategoricalCrossentropy'];
const STEP = { rows: 3, seed: 1, step: 0, penaltyScale: 1 };

const normalised = () =>
  behindDense(
    [3, 2],
    tf.layers.batchNormalization(),
    tf.layers.gru({ units: 2, dropout: 0.2 }),
    dense(3, { activation: 'softmax', kernelConstraint: 'nonNeg' }),
  );

describe.each(['compiled', 'tfjs'] as const)('the %s engine', (engine) => {
  test.each(Object.entries({ mlp, ncf, lenet, normalised }))('matches plain tfjs on %s', async (_, build) => {
    await expectSameAsTfjs({ model: build(), losses, engine });
  });

  test('repeats a step bit for bit, sees new weights, and never writes them', async () => {
    const { runner, weights, gradients } = await openSeeded({ model: normalised(), losses, engine });
    const initial = weights.slice();
    const gradientsAfter = async (rows: number) => (await runner.step({ ...STEP, rows })) && gradients.slice();
    const first = await gradientsAfter(3);
    await gradientsAfter(8);
    expect(await gradientsAfter(3)).toEqual(first);
    expect(weights).toEqual(initial);
    weights[0] += 1;
    expect(await gradientsAfter(3)).not.toEqual(first);
  });

  test('leaks no tensors', async () => {
    const model = normalised();
    const before = tf.memory().numTensors;
    const { runner } = await openSeeded({ model, losses, engine });
    const open = tf.memory().numTensors;
    for (let step = 0; step < 3; step++) {
      await runner.step({ ...STEP, step });
      await runner.constrain();
    }
    expect(tf.memory().numTensors).toBe(open);
    await runner.dispose();
    expect(tf.memory().numTensors).toBe(before);
  });

  test('refuses a row count outside its buffers', async () => {
    const { runner } = await openSeeded({ model: chain([2], dense(1)), engine }, 4);
    for (const rows of [0, 5]) await expect(runner.step({ ...STEP, rows })).rejects.toThrow('from 1 to 4 rows');
  });
});

test('a compiled program runs in another process, which does not load tfjs', async () => {
  const { compiled, runner, weights } = await openSeeded({ model: mlp(), losses });
  const script = `
    require('node:stream/consumers').buffer(process.stdin).then(async (bytes) => {
      const { program, weights, batch, step } = require('node:v8').deserialize(bytes);
      const { chooseBackend } = await import(require('node:url').pathToFileURL(process.argv[1]));
      const runner = await (await chooseBackend(program)).open({ threads: 1, floats: 0 }).openTraining(program, { maxRows: 8, weights, gradients: weights.slice() });
      [runner.inputs[0], runner.labels[0], runner.rowWeights, runner.positions].forEach((data, i) => data.set(batch[i]));
      const { objective } = await runner.step(step);
      console.log(JSON.stringify({ objective, tfjs: Object.keys(require.cache).some((path) => path.includes('@tensorflow')) }));
    });`;
  const batch = [runner.inputs[0], runner.labels[0], runner.rowWeights, runner.positions];
  const input = serialize({ program: compiled.program, weights: weights.slice(), batch, step: STEP });
  const built = createRequire(import.meta.url).resolve('#dist/src/backends/choose.js');
  const printed = execFileSync(process.execPath, ['-e', script, built], { input, encoding: 'utf8' });
  expect(JSON.parse(printed)).toEqual({ objective: (await runner.step(STEP)).objective, tfjs: false });
});
