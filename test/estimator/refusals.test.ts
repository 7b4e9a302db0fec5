import * as tf from '@tensorflow/tfjs';
import { EarlyStopping, Estimator, EveryEpoch, MaxScore, SGD, XShards } from 'shardfit';
import { beforeAll, expect, test, vi } from 'vitest';
import { classifier, LOSS, makeRows, QUIET, useClusters, weightsOf } from './support.ts';

const clusterOf = useClusters();
let data;
beforeAll(async () => {
  const rows = makeRows(40).map((row) => ({ ...row, gaps: row.id % 20 ? 1 : null, fromOne: row.y + 1, text: 'x' }));
  data = await XShards.from(rows, { cluster: await clusterOf(2), partitions: 4 });
});

test.each([
  [{ featureCols: ['a', 'b', 'd'] }, /"d".*id.*a.*b.*c/s],
  [{ featureCols: ['a', 'b', 'gaps'] }, /"gaps".* 2 .*fill/is],
  [{ featureCols: ['a', 'b', 'text'] }, /"text".*encoder/is],
  [{ featureCols: ['a', 'b'] }, /3.*2|2.*3/s],
  [{ featureCols: undefined }, /featureCols/],
  [{ labelCols: ['fromOne'] }, /"fromOne".*0 to 2.*such as 3/s],
  [{ checkpointTrigger: new EveryEpoch() }, /checkpointTrigger needs a folder.*modelDir/],
  [{ resume: true }, /resume needs a folder/],
  [{ batchsize: 3 }, /Did you mean "batchSize"/],
  [{ batchSize: 0 }, /"batchSize" must be a whole number, at least 1, but is 0/],
  [{ batchSize: 2, batchSizePerExecutor: 2 }, /exclude each other/],
  [{ endTrigger: 10 }, /"endTrigger" is 10: it must be a trigger/],
  [{ endTrigger: new EarlyStopping({ patience: 2 }) }, /nothing is validated/],
  [
    { endTrigger: new MaxScore(0.9, { metric: 'acuracy' }), validationSplit: 0.5, metrics: ['accuracy'] },
    /Did you mean "accuracy"/,
  ],
  [{ validationTrigger: new EveryEpoch() }, /needs rows to validate on/],
  [{ validationData: Promise.resolve() }, /needs an `await`/],
  [{ metrics: ['accuracy', 'accuracy'] }, /Two results would be named "accuracy"/],
  [{ actions: [{ run: () => {} }] }, /when, run/],
])('fit refuses %o before the first step', async (options, message) => {
  const model = classifier();
  await expect(Estimator.fromModel({ model, loss: LOSS }).fit(data, { ...QUIET, ...options })).rejects.toThrow(message);
  expect(weightsOf(model)).toEqual(weightsOf(classifier()));
});

test.each([
  [{ model: {} }, /tf.sequential or tf.model/],
  [{ clipValue: [1, -1] }, /min at most max/],
  [{ optimiser: 'adam' }, /Did you mean "optimizer"/],
  [{ loss: [LOSS, LOSS] }, /2 entries.*"head"/],
  [{ lossWeights: { tail: 1 } }, /names "tail"/],
])('fromModel refuses %o', (options, message) => {
  expect(() => Estimator.fromModel({ model: classifier(), loss: LOSS, ...options })).toThrow(message);
});

test('an id outside an embedding is named with its column', async () => {
  const layers = [
    tf.layers.embedding({ inputDim: 30, outputDim: 3, inputLength: 1 }),
    tf.layers.flatten(),
    tf.layers.softmax(),
  ];
  const fit = Estimator.fromModel({ model: tf.sequential({ layers }), loss: LOSS }).fit(data, {
    ...QUIET,
    featureCols: ['id'],
  });
  await expect(fit).rejects.toThrow(/"id".*0 to 29.*such as 30/s);
});

test('a fit needs a loss, data of its own cluster, and the estimator to itself', async () => {
  await expect(Estimator.fromModel({ model: classifier() }).fit(data, QUIET)).rejects.toThrow('fit needs a loss');
  const estimator = Estimator.fromModel({ model: classifier(), loss: LOSS });
  await expect(estimator.fit(makeRows(3), QUIET)).rejects.toThrow('must be XShards');
  await expect(estimator.fit(data, { ...QUIET, cluster: await clusterOf(1) })).rejects.toThrow('another cluster');
  const first = estimator.fit(data, QUIET);
  await expect(estimator.fit(data, QUIET)).rejects.toThrow('already training');
  expect((await first).iteration).toBe(2);
});

test('a loss that stops being finite ends the fit and names the step', async () => {
  const model = tf.sequential({ layers: [tf.layers.dense({ inputShape: [3], units: 1, kernelInitializer: 'ones' })] });
  const estimator = Estimator.fromModel({
    model,
    loss: 'meanSquaredError',
    optimizer: new SGD({ learningRate: 1e12 }),
  });
  await expect(estimator.fit(data, { ...QUIET, batchSize: 40, epochs: 9 })).rejects.toThrow(
    /loss became (NaN|Infinity) at step 3, in epoch 3/,
  );
  expect(weightsOf(model).every(Number.isFinite)).toBe(true);
});

test('a gradient that is not finite fails the fit at its last step too, and spares the model', async () => {
  const model = tf.sequential({ layers: [tf.layers.dense({ inputShape: [3], units: 1, kernelInitializer: 'zeros' })] });
  const estimator = Estimator.fromModel({ model, loss: (_, outputs) => outputs.square().sum(1).sqrt() });
  await expect(estimator.fit(data, { ...QUIET, batchSize: 40 })).rejects.toThrow(
    'gradient became NaN or infinite at step 1',
  );
  expect([...weightsOf(model)]).toEqual([0, 0, 0, 0]);
});

test('a model that cannot be traced trains on the tfjs engine, with one warning that names the cause', async () => {
  const module = new URL('scripts/peeking-layer.mjs', import.meta.url);
  const { PeekingLayer } = await import(module.href);
  const model = classifier({ between: [new PeekingLayer()] });
  await expect(Estimator.fromModel({ model, loss: LOSS, engine: 'compiled' }).fit(data, QUIET)).rejects.toThrow(
    /dataSync/,
  );
  await expect(Estimator.fromModel({ model, loss: LOSS }).fit(data, QUIET)).rejects.toThrow(/PeekingLayer/);
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  const { epochs } = await Estimator.fromModel({ model, loss: LOSS, module }).fit(data, {
    ...QUIET,
    epochs: 3,
    validationData: data,
  });
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/^shardfit: using the slower tfjs engine: .*dataSync.*$/)]]);
  expect(epochs[2].validation.loss).toBeLessThan(epochs[0].validation.loss);
  warn.mockRestore();
});

test("a compiled model's own metric function is refused with the way out", () => {
  const model = classifier();
  model.compile({ loss: LOSS, optimizer: 'sgd', metrics: [(labels) => labels.mean()] });
  expect(() => Estimator.fromModel({ model })).toThrow(/metric function \(anonymous\).*Pass `metrics`/);
  expect(() => Estimator.fromModel({ model, metrics: [] })).not.toThrow();
});
