import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Draw, fillDraw } from '../../src/plan/random.ts';
import { chain, dense } from './models.ts';
import { expectClose, openSeeded } from './oracle.ts';

function draw(
  distribution: Draw['distribution'],
  shape: number[],
  { seed = 1, step = 0, index = 0, positions = [0] } = {},
) {
  const rows = positions.length;
  const values = new Float32Array(shape.reduce((size, length) => size * (length < 0 ? -length * rows : length), 1));
  const context = { seed, step, rows, positions: Int32Array.from(positions) };
  fillDraw({ distribution, offset: 0, scale: 1, dtype: 'float32', shape }, index, context, values);
  return values;
}

const mean = (values: Float32Array) => values.reduce((sum, value) => sum + value, 0) / values.length;

test.each([
  ['uniform', 0.5, 1 / 12, [0, 1]],
  ['normal', 0, 1, [-6, 6]],
  ['truncatedNormal', 0, 0.7737, [-2, 2]],
] as const)('%s values have its mean, variance and range', (distribution, expectedMean, variance, [min, max]) => {
  const values = draw(distribution, [-1, 25_000], { positions: [0, 1, 2, 3] });
  expect(Math.abs(mean(values) - expectedMean)).toBeLessThan(0.01);
  expect(mean(values.map((value) => (value - expectedMean) ** 2)) / variance).toBeCloseTo(1, 1);
  expect(values.every((value) => value >= min && value < max)).toBe(true);
});

test('values of another seed, step, layer or row, or of a neighbour, are uncorrelated', () => {
  const base = draw('uniform', [-1, 40_001]).subarray(0, 40_000);
  const others = [{ seed: 2 }, { seed: 2 ** 32 + 1 }, { step: 1 }, { index: 1 }, { positions: [1] }];
  for (const values of [
    ...others.map((change) => draw('uniform', [-1, 40_000], change)),
    draw('uniform', [-1, 40_001]).subarray(1),
  ]) {
    expect(Math.abs(12 * mean(base.map((value, i) => (value - 0.5) * (values[i] - 0.5))))).toBeLessThan(0.02);
  }
});

test("a row's values do not depend on the rows around it", () => {
  const distribution = fc.constantFrom('uniform', 'normal', 'truncatedNormal');
  const property = fc.property(
    distribution,
    fc.array(fc.nat(), { minLength: 1 }),
    fc.nat(),
    (kind, positions, seed) => {
      const alone = positions.flatMap((position) => [...draw(kind, [-2, 3], { seed, positions: [position] })]);
      expect([...draw(kind, [-2, 3], { seed, positions })]).toEqual(alone);
    },
  );
  fc.assert(property, { seed: 1 });
});

test('both engines draw the same noise, from a first step of one row on', async () => {
  const model = chain(
    [4, 3],
    tf.layers.dropout({ rate: 0.5, noiseShape: [1, 4, 3] }),
    tf.layers.lstm({ units: 3, dropout: 0.3, recurrentDropout: 0.3 }),
    tf.layers.dropout({ rate: 0.5, seed: 1 }),
    dense(1),
    tf.layers.gaussianNoise({ stddev: 2 }),
  );
  const [compiled, eager] = [await openSeeded({ model }), await openSeeded({ model, engine: 'tfjs' })];
  for (const [step, rows] of [1, 4, 3].entries()) {
    const request = { rows, step, seed: 9, penaltyScale: 1 };
    expectClose(
      (await eager.runner.step(request)).outputs[0],
      (await compiled.runner.step(request)).outputs[0],
      'outputs',
    );
    expectClose(eager.gradients, compiled.gradients, 'gradients');
  }
});

test('a dropout layer with a seed of its own still draws a new mask at each step', async () => {
  const { runner } = await openSeeded({ model: chain([2], dense(2000), tf.layers.dropout({ rate: 0.25, seed: 1 })) });
  const maskAt = async (step: number) =>
    (await runner.step({ rows: 2, step, seed: 1, penaltyScale: 1 })).outputs[0].map((value) => Number(value === 0));
  const mask = await maskAt(0);
  expect(mean(mask)).toBeCloseTo(0.25, 1);
  expect(await maskAt(1)).not.toEqual(mask);
  expect(await maskAt(0)).toEqual(mask);
});

test.each([1, 7, 40_001])(
  '%i standard uniform values a row, which SIMD makes, are those of the plain loop',
  (width) => {
    const doubled = new Float32Array(2 * width);
    const context = { seed: 1, step: 0, rows: 2, positions: Int32Array.of(4, 9) };
    fillDraw(
      { distribution: 'uniform', offset: 0, scale: 2, dtype: 'float32', shape: [-1, width] },
      0,
      context,
      doubled,
    );
    expect(draw('uniform', [-1, width], { positions: [4, 9] })).toEqual(doubled.map((value) => value / 2));
  },
);
