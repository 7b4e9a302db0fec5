import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { type CompileRequest, compile } from '../../src/compiler/compile.ts';
import { Limiter, quarticLoss, Residual, SelfAttention } from './custom.mjs';
import { behindDense, chain, dense, lambda } from './models.ts';
import { expectSameAsTfjs, openSeeded, type Request, withDefaults } from './oracle.ts';

const module = fileURLToPath(new URL('custom.mjs', import.meta.url));
const compiling = (request: Request) => compile(withDefaults(request));
const counter = tf.variable(tf.scalar(0));

test.each([
  ['reads a value', (x) => x.mul(x.max().arraySync()), /reads a tensor's values/],
  ['reads a random value', (x) => x.mul(tf.randomUniform([1]).dataSync()[0]), /reads a tensor's values/],
  ['uses Math.random', (x) => x.mul(Math.random()), /values change from call to call/],
  ['uses another distribution', (x) => x.mul(tf.randomGamma([3], 2)), /values change from call to call/],
  ['loops over the rows', (x) => tf.stack(x.unstack().map((row) => row.square())), /different operations/],
  ['takes half of the rows', (x) => x.add(x.slice(0, Math.ceil(x.shape[0] / 2)).sum(0)), /number of rows/],
  [
    'adds a row',
    (x) =>
      x.add(
        x
          .pad(
            [
              [1, 0],
              [0, 0],
            ],
            1,
          )
          .mean(0, true),
      ),
    /number of rows|not in proportion/,
  ],
  ['branches on the rows', (x) => (x.shape[0] > 64 ? x.relu() : x.tanh()), /different operations/],
  [
    'convolves along the rows',
    (x) => tf.conv1d(x.expandDims(0), tf.ones([3, 3, 3]), 1, 'same').squeeze([0]),
    /image whose size depends on the number of rows/,
  ],
  ['uses a kernel without a lowering', (x) => tf.topk(x, 3).values, /kernel TopK/],
  ['assigns to an outside variable', (x) => counter.assign(x.sum()) ?? x, /assigns to a variable/],
])('a layer that %s is not compiled, and the error names it', async (_, compute, cause) => {
  const layer = lambda(compute);
  const refusal = compiling({ model: behindDense([3], layer) });
  await expect(refusal).rejects.toThrow(cause);
  await expect(refusal).rejects.toThrow(`cannot be compiled: layer "${layer.name}"`);
});

test('a layer that reads a weight is not compiled with the weight baked in', async () => {
  const first = dense(3);
  const model = chain(
    [3],
    first,
    lambda((x) => x.mul(first.getWeights()[0].dataSync()[0])),
  );
  await expect(compiling({ model })).rejects.toThrow(/reads a tensor's values/);
});

test('a layer that remembers its last batch is not compiled, and still works afterwards', async () => {
  const layer = lambda((x) => {
    const shifted = x.sub(layer.previous ?? 0);
    layer.previous = tf.keep(x.mean());
    return shifted;
  });
  const model = behindDense([3], layer);
  await expect(compiling({ model })).rejects.toThrow(/keeps a tensor from one call for the next/);
  expect(model.predict(tf.zeros([1, 3])).arraySync()).toEqual([[0, 0, 0]]);
});

test.each(['compiled', 'tfjs'] as const)(
  'a layer inside a custom layer trains on the %s engine, though built late',
  async (engine) => {
    const { program } = await expectSameAsTfjs({ model: chain([3], new Residual({})), engine, module });
    expect(program.signature.weights.map(({ role }) => role)).toEqual(['dense', 'dense']);
  },
);

test('a layer may read and cache tensors that depend on neither batch nor weights', async () => {
  let cached: tf.Tensor;
  const layer = lambda((x) => {
    cached ??= tf.keep(tf.range(1, 4).square());
    return x.mul(cached).div(cached.sum().dataSync()[0]);
  });
  await expectSameAsTfjs({ model: behindDense([3], layer) });
});

test('a model that cannot be compiled falls back, with the reason, and trains from its module', async () => {
  const model = behindDense(
    [3, 4],
    new SelfAttention({ heads: 2 }),
    tf.layers.batchNormalization(),
    new Limiter({ name: 'limiter' }),
  );
  const compiled = await expectSameAsTfjs({ model, engine: 'auto', module, losses: [quarticLoss] });
  expect(compiled.program.engine).toBe('tfjs');
  expect(compiled.fallbackReason).toMatch(/^layer "limiter" reads/);
});

test('without a module, the tfjs engine names the custom code that executors would lack', async () => {
  const model = behindDense([3], new Limiter({}));
  await expect(compiling({ model, engine: 'auto', losses: [quarticLoss] })).rejects.toThrow(
    /cannot be compiled: .* cannot find the class Limiter, the loss function quarticLoss\. .* `module` option/,
  );
  const notExported = behindDense(
    [3],
    lambda((x) => x),
  );
  await expect(compiling({ model: notExported, engine: 'tfjs', module })).rejects.toThrow(
    `the class Lambda. Export each from ${module}`,
  );
  await expect(compiling({ model, engine: 'tfjs', module: `${module}.missing` })).rejects.toThrow(
    /"module" option.*custom\.mjs\.missing/,
  );
});

test('the functions of tf.losses need no module', async () => {
  await expectSameAsTfjs({ model: chain([3], dense(2)), engine: 'tfjs', losses: [tf.losses.huberLoss] });
});

test('a missing gradient is refused on the tfjs engine too, unless all before it is frozen', async () => {
  const transposed = tf.layers.conv3dTranspose({ filters: 2, kernelSize: 2, name: 'transposed' });
  const model = chain([2, 2, 2, 2], transposed, tf.layers.flatten(), dense(2));
  await expect(compiling({ model, engine: 'tfjs' })).rejects.toThrow('no gradient for layer "transposed"');
  transposed.trainable = false;
  await expectSameAsTfjs({ model });
});

test('a missing gradient that tracing could not reach fails the first step', async () => {
  const model = chain(
    [2, 2, 2, 2],
    tf.layers.conv3dTranspose({ filters: 2, kernelSize: 2 }),
    tf.layers.flatten(),
    new Limiter({}),
  );
  const { runner } = await openSeeded({ model, engine: 'auto', module });
  await expect(runner.step({ rows: 2, seed: 0, step: 0, penaltyScale: 1 })).rejects.toThrow(
    /gradient function not found for Conv3DBackpropInputV2/,
  );
});

test.each<[string, Partial<CompileRequest>, RegExp]>([
  ['a misspelt loss', { losses: ['meanSquareError'] }, /Did you mean "meanSquaredError"/],
  ['too many losses', { losses: ['hinge', 'hinge'] }, /1 outputs.*got 2/],
  ['a loss that returns a number', { losses: [() => 1 as never] }, /must return a tensor/],
  ['a loss that ignores the model', { losses: [(yTrue) => yTrue.sum(1)] }, /does not depend on any trainable/],
  [
    'a loss of the wrong shape',
    { losses: [(yTrue, yPred) => yPred.sub(yTrue)], labelShapes: [[2]] },
    /cannot run the loss.*broadcast/,
  ],
  [
    'a batch-wide loss with row weights',
    { losses: [tf.losses.huberLoss], weightedRows: true },
    /one number for the whole batch/,
  ],
])('%s is refused', async (_, request, message) => {
  await expect(compiling({ model: chain([2], dense(3)), ...request })).rejects.toThrow(message);
});

test('an open input length is taken from the request, or refused', async () => {
  const model = chain(
    [null],
    tf.layers.embedding({ inputDim: 5, outputDim: 2 }),
    tf.layers.gru({ units: 2, returnSequences: true }),
  );
  await expect(compiling({ model })).rejects.toThrow(/leaves a length open/);
  const { program } = await expectSameAsTfjs({ model, inputShapes: [[3]] });
  expect(program.signature.outputs[0].shape).toEqual([3, 2]);
});
