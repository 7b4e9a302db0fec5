/** Ids that the model computes cannot be checked before the step, so the generated code has to. */
import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { compile } from '../../../src/compiler/compile.ts';
import { chain, dense, lambda } from '../../compiler/models.ts';
import { withDefaults } from '../../compiler/oracle.ts';
import { nativeTargets, openOn } from '../../compiler/targets.ts';
import { guardedArray } from './guards.ts';

const [IDS, ROWS, IDS_A_ROW] = [7, 5, 2];

const model = chain(
  [IDS_A_ROW],
  lambda((x) => x.mul(2)),
  tf.layers.embedding({ name: 'words', inputDim: IDS, outputDim: 17 }),
  tf.layers.flatten(),
  dense(3),
);

describe.each(nativeTargets)('on $name', (target) => {
  test.each(['train', 'forward'] as const)('in %s mode, a bad id is refused and the runner goes on', async (mode) => {
    const { program } = await compile(withDefaults({ model, mode }));
    const size = program.signature.weights.reduce((total, slot) => total + slot.size, 0);
    const [weights, gradients] = [guardedArray('float32', size), guardedArray('float32', size)];
    weights.set(weights.map((_, index) => Math.sin(index)));
    const runner = await openOn(target, mode === 'train' ? 'openTraining' : 'openForward', program, {
      maxRows: ROWS,
      weights,
      gradients,
    });
    runner.rowWeights?.fill(1);
    const good = Array.from({ length: ROWS * IDS_A_ROW }, (_, index) => (index % IDS) / 2);
    const run = async (inputs: readonly number[]): Promise<number[]> => {
      runner.inputs[0].set(inputs);
      const step = { rows: ROWS, penaltyScale: 1, seed: 1, step: 0 };
      const { outputs } = await (mode === 'train' ? runner.step(step) : runner.run(ROWS));
      return [...outputs[0], ...gradients];
    };
    const expected = await run(good);
    for (const id of [IDS, -1, 1e9, -1e9, 1e20, Infinity, -Infinity, Number.NaN]) {
      for (const place of [0, good.length - 1]) {
        await expect(run(good.with(place, id / 2)), `id ${id}`).rejects.toThrow(
          /^Id \S+ is outside what .*words.* looks up, whose ids run from 0 to 6\./,
        );
        expect(await run(good)).toEqual(expected);
      }
    }
    await expect(run(good.with(3, 4))).rejects.toThrow('Id 8 is outside');
    await runner.dispose();
  });
});
