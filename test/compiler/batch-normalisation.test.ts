import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import type { CompiledProgram } from '../../src/backends/programs.ts';
import { compile } from '../../src/compiler/compile.ts';
import { type Plan, producersOf } from '../../src/plan/plan.ts';
import { behindDense } from './models.ts';
import { type Request, withDefaults } from './oracle.ts';

async function planOf(request: Partial<Request> = {}): Promise<Plan> {
  const model = behindDense([5, 4, 3], tf.layers.batchNormalization(), tf.layers.reLU());
  const { program } = await compile(withDefaults({ model, ...request }));
  return (program as CompiledProgram).plan;
}

const sumsAcross = ({ nodes }: Plan) => nodes.filter(({ op }) => op === 'SumAcross');

test('training sums across executors twice forward and once backward, and inference never', async () => {
  const shapes = sumsAcross(await planOf()).map(({ inputs }) => inputs.map(({ shape }) => shape));
  expect(shapes).toEqual([[[3], []], [[3]], [[3], [3]]]);
  expect(sumsAcross(await planOf({ mode: 'forward' }))).toEqual([]);
});

test('only summed counts divide, since an executor may have no rows', async () => {
  const plan = await planOf();
  const divisions = plan.nodes.filter(({ op, origin }) => op === 'Div' && origin?.startsWith('batch_normalization'));
  expect(new Set(divisions.map(({ inputs }) => inputs[1]))).toEqual(new Set([sumsAcross(plan)[0].outputs[1]]));
});

test("the gradients of gamma and beta are made of the executor's own sums", async () => {
  const plan = await planOf();
  const [ownSum, ownMoment] = sumsAcross(plan)[2].inputs;
  const [gamma, beta] = plan.results.filter(({ kind }) => kind === 'gradient').slice(-2);
  expect(producersOf(plan.nodes).get(gamma.value)?.inputs).toContain(ownMoment);
  expect(beta.value).toBe(ownSum);
});

test('each reader of the deviations subtracts the mean for itself', async () => {
  const { nodes } = await planOf();
  const subtractions = nodes.filter(({ op, outputs }) => op === 'Sub' && outputs[0].shape.length === 4);
  const readers = subtractions.map(({ outputs }) => nodes.filter(({ inputs }) => inputs.includes(outputs[0])));
  const ofLayer = readers.filter(([{ origin }]) => origin?.startsWith('batch_normalization'));
  expect(ofLayer.map(({ length }) => length)).toEqual([1, 1, 1, 1, 1, 1]);
});
