import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { Adam, Estimator, readCsv, TabularEncoder } from 'shardfit';
import { expect, test } from 'vitest';
import {
  batchesOf,
  LOSS,
  largestGap,
  makeRows,
  seeded,
  tensorOf,
  useClusters,
  weightsOf,
  withSizes,
} from './support.ts';

const clusterOf = useClusters();
const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const sample = (name) => inRepository(`node_modules/@observablehq/sample-datasets/${name}`);

test.each([
  ['siamese', [sample('penguins.csv')], { accuracy: 0.9, auc: 0.95 }],
  ['two-outputs', [sample('diamonds.csv')], { r2: 0.85, accuracy: 0.8 }],
  // A ranking by chance has a hit ratio of 0.2.
  ['recommender', [], { hitRatio: 0.8, ndcg: 0.6 }],
])('the %s example learns, on the compiled step', async (name, args, floors) => {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [
    inRepository(`docs/examples/${name}.mjs`),
    ...args,
  ]);
  for (const [score, floor] of Object.entries(floors)) expect(JSON.parse(stdout)[score]).toBeGreaterThan(floor);
  expect(stderr).not.toContain('tfjs engine');
});

test('two outputs with loss weights follow the weighted sum in tfjs', async () => {
  const rows = makeRows(64).map((row) => ({ ...row, sum: row.a + row.b, sign: Number(row.c > 0) }));
  const build = () => {
    const input = tf.input({ shape: [3] });
    const hidden = tf.layers.dense({ units: 5, activation: 'tanh' }).apply(input);
    const heads = [{ name: 'sum' }, { name: 'sign', activation: 'sigmoid' }];
    return seeded(
      tf.model({ inputs: input, outputs: heads.map((head) => tf.layers.dense({ units: 1, ...head }).apply(hidden)) }),
    );
  };
  const [model, expected] = [build(), build()];
  model.compile({
    loss: ['meanSquaredError', 'binaryCrossentropy'],
    optimizer: tf.train.sgd(0.1),
    metrics: { sign: 'accuracy' },
  });
  const estimator = Estimator.fromModel({ model, lossWeights: { sum: 3 }, seed: 1 });
  const data = await withSizes(await clusterOf(2), rows, [40, 24]);
  await estimator.fit(data, { featureCols: ['a', 'b', 'c'], labelCols: [['sum'], ['sign']], verbose: false });

  const lossOn = (batch) => {
    const [sum, sign] = expected.apply(tensorOf(batch, ['a', 'b', 'c']));
    const { meanSquaredError, binaryCrossentropy } = tf.metrics;
    return meanSquaredError(tensorOf(batch, ['sum']), sum)
      .mul(3)
      .add(binaryCrossentropy(tensorOf(batch, ['sign']), sign))
      .mean();
  };
  const [first, second] = batchesOf(rows, [40, 24], { batchSize: 32 });
  for (const batch of [first, second])
    tf.train.sgd(0.1).minimize(
      () => lossOn(batch),
      false,
      expected.weights.map((weight) => weight.read()),
    );
  expect(largestGap(weightsOf(model), weightsOf(expected))).toBeLessThan(1e-6);
  expect(await estimator.evaluate(data)).toEqual({
    rows: 64,
    loss: expect.closeTo(lossOn(rows).dataSync()[0], 5),
    signAccuracy: expect.any(Number),
  });
  const { prediction } = (await (await estimator.predict(data)).collect()).get(0);
  const [sum, sign] = expected
    .predict(tensorOf([rows[0]], ['a', 'b', 'c']))
    .map((output) => expect.closeTo(output.dataSync()[0], 5));
  expect(prediction.toJSON()).toEqual({ sum, sign });
});

test.each([1, 2, 3])(
  'a file sorted by class trains on %i executors as well as model.fit does on shuffled rows',
  async (executors) => {
    const data = await readCsv(sample('penguins.csv'), { cluster: await clusterOf(executors), partitions: 6 });
    const encoder = await TabularEncoder.fit(data, { labelCol: 'species' });
    const build = () =>
      seeded(
        tf.sequential({
          layers: [tf.layers.dense({ inputShape: [encoder.featureCount], units: 3, activation: 'softmax' })],
        }),
      );
    const estimator = Estimator.fromModel({
      model: build(),
      encoder,
      loss: LOSS,
      optimizer: new Adam({ learningRate: 0.05 }),
      metrics: ['accuracy'],
      seed: 1,
    });
    await estimator.fit(data, { epochs: 6, verbose: false });

    const encoded = (await (await encoder.transform(data)).collect()).toArray();
    const mixed = encoded.map((_, index) => encoded[(index * 131) % encoded.length]);
    const [x, y] = [tf.tensor2d(mixed.map((row) => [...row.features])), tf.tensor1d(mixed.map((row) => row.species))];
    const local = build();
    local.compile({ loss: LOSS, optimizer: tf.train.adam(0.05), metrics: ['accuracy'] });
    await local.fit(x, y, { epochs: 6, shuffle: false, verbose: 0 });
    const [accuracy] = local.evaluate(x, y)[1].dataSync();
    expect(accuracy).toBeGreaterThan(0.97);
    expect(Math.abs((await estimator.evaluate(data)).accuracy - accuracy)).toBeLessThan(0.01);
  },
);
