import { serialize } from 'node:v8';
import '@tensorflow/tfjs-backend-wasm';
import * as tf from '@tensorflow/tfjs';
import { expect, test, vi } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { exportOnnx } from '../../src/compiler/export.ts';
import { SelfAttention } from './custom.mjs';
import { behindDense, chain, dense, lambda, lenet, mlp, ncf } from './models.ts';
import {
  denseGradients,
  expectClose,
  expectSameAsTfjs,
  expectSamePredictions,
  openSeeded,
  type Request,
  withDefaults,
} from './oracle.ts';
import { readWeights, writeWeights } from './weights.ts';

const { layers } = tf;
await tf.setBackend('cpu');

const compiling = (request: Request) => compile(withDefaults(request));
const rolesOf = async (request: Request) =>
  (await compiling(request)).program.signature.weights.map(({ role }) => role);
const valuesOf = (model: tf.LayersModel) => model.getWeights().map((weight) => weight.dataSync().slice());
const STEP = { rows: 5, seed: 1, step: 0, penaltyScale: 1 };

function everyKind(...more: tf.layers.Layer[]) {
  return chain(
    [5],
    layers.embedding({ inputDim: 7, outputDim: 4 }),
    layers.conv1d({ filters: 3, kernelSize: 2, kernelConstraint: 'unitNorm' }),
    layers.batchNormalization(),
    layers.lstm({ units: 2, dropout: 0.2 }),
    dense(2),
    ...more,
  );
}

test('compiling leaves tfjs, the weights and the console as they were, also when it fails', async () => {
  const models = [
    everyKind(),
    everyKind(lambda((x) => x.mul(x.dataSync()[0]))),
    everyKind(layers.thresholdedReLU(), dense(2)),
  ];
  const patched = [
    tf.engine(),
    tf.Variable.prototype,
    layers.Layer.prototype,
    tf.getGradient('Tile'),
    Object.prototype,
  ];
  const state = () => ({
    memory: tf.memory(),
    backend: tf.getBackend(),
    scopes: tf.engine().state.scopeStack.length,
    members: patched.map((target) =>
      Object.getOwnPropertyNames(target).map((name) =>
        [name, Object.getOwnPropertyDescriptor(target, name).value].filter((part) => typeof part !== 'object'),
      ),
    ),
    weights: models.map(valuesOf),
    nextName: Number(layers.flatten().name.match(/\d+$/)) - calls++,
  });
  let calls = 0;
  const printed = (['log', 'warn', 'error'] as const).map((method) => vi.spyOn(console, method));
  const before = state();
  const outcomes = await Promise.allSettled(models.map((model) => compiling({ model })));
  await exportOnnx(models[0]);
  expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'rejected']);
  expect(state()).toEqual(before);
  for (const spy of printed) expect(spy).not.toHaveBeenCalled();
});

test('a model on the WASM backend trains through layers that the backend has no gradient kernels for', async () => {
  const stepOn = async (backend: string) => {
    await tf.setBackend(backend);
    const { runner, signature, gradients } = await openSeeded({ model: everyKind() });
    expect(tf.getBackend()).toBe(backend);
    return denseGradients(signature, gradients, (await runner.step(STEP)).sparse);
  };
  expectClose(await stepOn('wasm'), await stepOn('cpu'), 'gradients');
  await expectSameAsTfjs({ model: everyKind() }, { rowCounts: [5] });
});

test('a program holds no weights', async () => {
  const model = chain([300], dense(300, { trainable: false }), dense(300));
  const { program } = await compiling({ model });
  expect(serialize(program).length).toBeLessThan(20_000);
});

test('large gradients are written in place', async () => {
  await expectSameAsTfjs({ model: chain([300], dense(200)) }, { rowCounts: [2] });
});

test('each compilation reads anew what is trainable, and lists the weights in the same order', async () => {
  const model = chain([2], dense(3), layers.batchNormalization(), dense(2));
  const namesOf = async () => (await compiling({ model })).program.signature.weights.map(({ name }) => name);
  const names = await namesOf();
  expect(await rolesOf({ model })).toEqual(['dense', 'dense', 'dense', 'dense', 'state', 'state', 'dense', 'dense']);
  model.layers[1].trainable = false;
  expect(await namesOf()).toEqual(names);
  const frozen = new Set(names.slice(2, 6));
  for (const engine of ['compiled', 'tfjs'] as const) {
    expect(await rolesOf({ model, frozen, engine })).toEqual([...Array(6).fill('frozen'), 'dense', 'dense']);
  }
  await expectSameAsTfjs({ model, frozen });
  model.trainable = false;
  await expect(compiling({ model })).rejects.toThrow(/no trainable weights/);
});

test('the flat vector holds the roles in order, without gaps', async () => {
  const { weights } = (await compiling({ model: everyKind(dense(2, { trainable: false })) })).program.signature;
  const laidOut = weights.toSorted((a, b) => a.offset - b.offset);
  expect([...new Set(laidOut.map(({ role }) => role))]).toEqual(['dense', 'sparse', 'state', 'frozen']);
  expect(laidOut.map(({ offset }) => offset)).toEqual([
    0,
    ...laidOut.slice(0, -1).map(({ offset, size }) => offset + size),
  ]);
});

test('weights go to a model and back bit for bit, past its constraints, without a leak', async () => {
  const model = everyKind();
  const { signature, weights } = await openSeeded({ model });
  weights.set([-0, 1e-42, Number.MAX_SAFE_INTEGER]);
  const before = tf.memory().numTensors;
  const back = new Float32Array(weights.length);
  writeWeights(model, signature, weights);
  const written = weights.slice();
  weights.fill(0);
  readWeights(model, signature, back);
  expect(back).toEqual(written);
  expect(tf.memory().numTensors).toBe(before);
});

test("an embedding's gradient is as large as the batch, whatever the table", async () => {
  const { runner, compiled } = await openSeeded({ model: ncf(50_000, 9) });
  const { sparse } = await runner.step(STEP);
  expect(sparse.map(({ rows }) => rows.length).sort()).toEqual([15, 15, 20, 20]);
  expect(compiled.describe()).not.toContain('SegmentSum');
  expect(compiled.inputIds.map(({ count }) => count)).toEqual([50_000, 9]);
});

test('ids are traced to their embedding through reshapes and nested models, and not through arithmetic', async () => {
  const table = () => layers.embedding({ inputDim: 6, outputDim: 2, name: 'table' });
  const idsOf = async (model) => (await compiling({ model })).inputIds;
  expect(await idsOf(chain([2, 2], layers.flatten(), chain([4], table())))).toEqual([{ count: 6, owner: 'table' }]);
  expect(await idsOf(chain([2], layers.rescaling({ scale: 0.5 }), table()))).toEqual([undefined]);
});

test('the plan prints its weights, its batch axis and the layer of each node', async () => {
  const text = (await compiling({ model: chain([4], dense(3, { name: 'head' })) })).describe();
  expect(text).toContain('float32[rows, 4] = input 0');
  expect(text).toMatch(/= Gemm\(.*# head$/m);
  expect(text).toMatch(/^gradient head\/kernel = %\d+$/m);
});

test.each(Object.entries({ mlp, ncf, lenet, everyKind }))(
  'the export of %s predicts the same in plain ONNX Runtime',
  async (_, build) => {
    await expectSamePredictions(build());
  },
);

test('an export copes with custom layers, several outputs of one layer and an output that is an input', async () => {
  await expectSamePredictions(behindDense([3, 4], new SelfAttention({ heads: 2 })));
  const input = tf.input({ shape: [3, 2] });
  await expectSamePredictions(
    tf.model({ inputs: input, outputs: layers.lstm({ units: 2, returnState: true }).apply(input) }),
  );
  await expectSamePredictions(chain([3], layers.activation({ activation: 'linear' })));
  await expect(
    exportOnnx(
      chain(
        [3],
        lambda((x) => x.mul(x.dataSync()[0])),
      ),
    ),
  ).rejects.toThrow(/cannot be exported.*reads/);
});
