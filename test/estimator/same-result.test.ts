import * as tf from '@tensorflow/tfjs';
import { Adam, Estimator, LAMB, LARS, MaxIteration, SGD, XShards } from 'shardfit';
import { describe, expect, test } from 'vitest';
import { ALL_APART, pretendHosts } from '../training/hosts.ts';
import {
  batchesOf,
  classifier,
  LOSS,
  largestGap,
  makeRows,
  QUIET,
  seeded,
  tensorOf,
  trainWithTfjs,
  useClusters,
  weightsOf,
  withSizes,
} from './support.ts';

const clusterOf = useClusters();
const rows = makeRows(300);
const SIZES = [70, 5, 100, 0, 125];
const momentum = () => new SGD({ learningRate: 0.1, momentum: 0.9 });

async function train(executors, model, { steps, sizes = SIZES, data = rows, fit = {}, batchSize = 32, ...settings }) {
  const shards = await withSizes(await clusterOf(executors), data, sizes);
  const estimator = Estimator.fromModel({
    model,
    loss: LOSS,
    optimizer: momentum(),
    seed: 1,
    engine: 'compiled',
    ...settings,
  });
  const history = await estimator.fit(shards, { ...QUIET, batchSize, endTrigger: new MaxIteration(steps), ...fit });
  return { history, weights: weightsOf(model), estimator };
}

async function reference(
  model,
  { steps, sizes = SIZES, data = rows, batchSize = 32, optimizer = tf.train.momentum(0.1, 0.9) },
  ...columns
) {
  model.compile({ loss: LOSS, optimizer });
  const losses = await trainWithTfjs(model, batchesOf(data, sizes, { batchSize }), steps, ...columns);
  return { losses, weights: weightsOf(model) };
}

describe('against plain tfjs on the same batches', () => {
  test.each([
    [1, 'compiled'],
    [2, 'compiled'],
    [3, 'compiled'],
    [4, 'compiled'],
    [2, 'tfjs'],
  ])('50 steps of momentum on %i executors, %s engine', async (executors, engine) => {
    const { weights } = await train(executors, classifier(), { steps: 50, engine });
    expect(largestGap(weights, (await reference(classifier(), { steps: 50 })).weights)).toBeLessThan(1e-5);
    expect(largestGap(weights, weightsOf(classifier()))).toBeGreaterThan(0.5);
  });

  test('a model large enough to be sliced between two executors', async () => {
    await pretendHosts(await clusterOf(2), ALL_APART);
    const large = () => classifier({ units: 400, between: [tf.layers.dense({ units: 400, activation: 'tanh' })] });
    const { weights, history, estimator } = await train(2, large(), { steps: 3, batchSize: 8 });
    expect(largestGap(weights, (await reference(large(), { steps: 3, batchSize: 8 })).weights)).toBeLessThan(1e-5);
    const text = await estimator.explain({ print: false });
    expect(text).toContain('each updates a slice');
    const explained = Number(/sends a step: ([\d,]+)/.exec(text)[1].replaceAll(',', ''));
    expect(history.epochs[0].bytesSent / 3 / explained).toBeCloseTo(1, 3);
  });

  test('a last batch of one row', async () => {
    const run = { steps: 3, sizes: [33, 32], data: rows.slice(0, 65) };
    const { weights, history } = await train(2, classifier(), run);
    const expected = await reference(classifier(), run);
    expect(largestGap(weights, expected.weights)).toBeLessThan(1e-6);
    const [first, second, last] = expected.losses;
    expect(history.epochs[0].loss).toBeCloseTo((32 * first + 32 * second + last) / 65, 5);
  });

  test('a batch split 7 + 1 counts the regulariser once', async () => {
    const model = () => classifier({ kernelRegularizer: tf.regularizers.l2({ l2: 0.5 }) });
    const run = { steps: 1, sizes: [7, 1], data: rows.slice(0, 8), batchSize: 8 };
    const { weights, history } = await train(2, model(), run);
    const expected = await reference(model(), run);
    expect(largestGap(weights, expected.weights)).toBeLessThan(1e-6);
    expect(history.epochs[0].loss).toBeCloseTo(expected.losses[0], 5);
  });

  test.each([1, 2, 4])('embeddings under dense Adam on %i executors', async (executors) => {
    const data = rows.map((row) => ({ ...row, user: (row.id * 7) % 50 }));
    const model = () => {
      const [user, numbers] = [tf.input({ shape: [1] }), tf.input({ shape: [3] })];
      const vector = tf.layers.flatten().apply(tf.layers.embedding({ inputDim: 60, outputDim: 4 }).apply(user));
      const joined = tf.layers.concatenate().apply([vector, numbers]);
      return seeded(
        tf.model({
          inputs: [user, numbers],
          outputs: tf.layers.dense({ units: 3, activation: 'softmax' }).apply(joined),
        }),
      );
    };
    const featureCols = [['user'], ['a', 'b', 'c']];
    const optimizer = new Adam({ learningRate: 0.01, epsilon: 1e-7 });
    const { weights } = await train(executors, model(), { steps: 20, data, optimizer, fit: { featureCols } });
    const expected = await reference(
      model(),
      { steps: 20, data, optimizer: tf.train.adam(0.01, 0.9, 0.999, 1e-7) },
      featureCols,
    );
    expect(largestGap(weights, expected.weights)).toBeLessThan(1e-4);
  });

  test.each([1, 4])('clipping clamps, then scales by the global norm, on %i executors', async (executors) => {
    const model = classifier();
    const [batch] = batchesOf(rows, SIZES, { batchSize: 32 });
    const labels = tf.oneHot(
      batch.map(({ y }) => y),
      3,
    );
    const lossOf = () =>
      tf.metrics.categoricalCrossentropy(labels, model.apply(tensorOf(batch, QUIET.featureCols))).mean();
    const { grads } = tf.variableGrads(
      lossOf,
      model.weights.map((weight) => weight.read()),
    );
    const clamped = model.weights
      .flatMap(({ name }) => [...grads[name].dataSync()])
      .map((g) => Math.min(0.05, Math.max(0, g)));
    const scale = 0.1 / Math.hypot(...clamped);
    expect(scale).toBeLessThan(1);
    const expected = weightsOf(model).map((weight, index) => weight - scale * clamped[index]);
    const settings = { steps: 1, optimizer: new SGD({ learningRate: 1 }), clipNorm: 0.1, clipValue: [0, 0.05] };
    expect(largestGap((await train(executors, model, settings)).weights, expected)).toBeLessThan(1e-6);
  });
});

describe('at any number of executors', () => {
  const noisy = () =>
    classifier({ between: [tf.layers.dropout({ rate: 0.4 }), tf.layers.gaussianNoise({ stddev: 0.1 })] });

  test('dropout and noise follow the seed, not the executors', async () => {
    const [one, three, again] = [
      await train(1, noisy(), { steps: 30 }),
      await train(3, noisy(), { steps: 30 }),
      await train(3, noisy(), { steps: 30 }),
    ];
    expect(again.weights).toEqual(three.weights);
    expect(largestGap(one.weights, three.weights)).toBeLessThan(1e-5);
    const inOrder = { steps: 30, fit: { shuffle: false } };
    const [first, second] = [await train(1, noisy(), inOrder), await train(1, noisy(), { ...inOrder, seed: 2 })];
    expect(largestGap(first.weights, second.weights)).toBeGreaterThan(1e-2);
  });

  test.each([LARS, LAMB])('%o takes layer norms across slices', async (Optimizer) => {
    const run = (executors) =>
      train(executors, classifier(), { steps: 20, optimizer: new Optimizer({ learningRate: 0.05 }) });
    const { weights } = await run(4);
    expect(largestGap(weights, (await run(1)).weights)).toBeLessThan(1e-5);
    expect(largestGap(weights, weightsOf(classifier()))).toBeGreaterThan(1e-4);
  });

  test('constraints hold after every update', async () => {
    const run = (executors) => train(executors, classifier({ kernelConstraint: 'nonNeg' }), { steps: 10 });
    const { weights } = await run(4);
    expect(Math.min(...weights.subarray(0, 24))).toBeGreaterThanOrEqual(-0);
    expect(largestGap(weights, (await run(1)).weights)).toBeLessThan(1e-5);
  });

  test('moving statistics are merged, and replicas do not drift', async () => {
    const cluster = await clusterOf(2);
    const data = rows.map((row) => ({ ...row, a: row.a + (row.id < 150 ? -5 : 5) }));
    const normalisation = tf.layers.batchNormalization({ inputShape: [3], momentum: 0.5 });
    const model = seeded(
      tf.sequential({ layers: [normalisation, tf.layers.dense({ units: 3, activation: 'softmax' })] }),
    );
    const { estimator } = await train(2, model, { steps: 20, data, sizes: [150, 150], optimizer: 'adam' });
    expect(Math.abs(normalisation.getWeights()[2].dataSync()[0])).toBeLessThan(0.5);
    const { featureCols, labelCols } = QUIET;
    const copies = await cluster.run(
      async ({ trainer }) => {
        for await (const batch of trainer.batches()) await trainer.gradients(batch).then(() => trainer.update());
        return Object.values(trainer.weights).flatMap((values) => [...values]);
      },
      { estimator, data: await withSizes(cluster, data, [150, 150]), featureCols, labelCols },
    );
    expect(copies[1]).toEqual(copies[0]);
    expect(copies[0].toSorted()).toEqual([...weightsOf(model)].toSorted());
  });

  test('sample and class weights: the same on two executors, and weight 0 removes a row', async () => {
    const weighted = rows.map((row) => ({ ...row, weight: row.id % 3 }));
    const fit = { sampleWeightCol: 'weight', classWeight: { 1: 4 } };
    const run = (executors, data) => train(executors, classifier(), { steps: 10, data, fit });
    const { weights } = await run(2, weighted);
    expect(largestGap(weights, (await run(1, weighted)).weights)).toBeLessThan(1e-6);
    expect(
      (
        await run(
          2,
          weighted.map((row) => (row.weight ? row : { ...row, a: 9, y: 0 })),
        )
      ).weights,
    ).toEqual(weights);

    const model = classifier();
    const optimizer = tf.train.momentum(0.1, 0.9);
    const batches = batchesOf(weighted, SIZES, { batchSize: 32 });
    for (let step = 0; step < 10; step++) {
      const batch = batches.next().value;
      const lossOf = () =>
        tf.metrics
          .categoricalCrossentropy(
            tf.oneHot(
              batch.map(({ y }) => y),
              3,
            ),
            model.apply(tensorOf(batch, QUIET.featureCols)),
          )
          .mul(batch.map(({ y, weight }) => weight * (y === 1 ? 4 : 1)))
          .mean();
      optimizer.minimize(
        lossOf,
        false,
        model.weights.map((weight) => weight.read()),
      );
    }
    expect(largestGap(weights, weightsOf(model))).toBeLessThan(1e-5);
  });
});

describe('ways to aggregate', () => {
  test('four micro-batches equal one whole batch', async () => {
    const model = () => classifier({ kernelRegularizer: 'l1l2', between: [tf.layers.dropout({ rate: 0.3 })] });
    const run = (microBatches) =>
      train(2, model(), { steps: 10, optimizer: new SGD({ learningRate: 0.1 }), fit: { microBatches } });
    expect(largestGap((await run(4)).weights, (await run(1)).weights)).toBeLessThan(1e-6);
  });

  test('averaging after every plain SGD step equals averaging the gradients', async () => {
    const run = (fit) => train(3, classifier(), { steps: 20, optimizer: new SGD({ learningRate: 0.1 }), fit });
    const [averaged, plain] = [await run({ averageEvery: 1 }), await run({})];
    expect(largestGap(averaged.weights, plain.weights)).toBeLessThan(1e-5);
    expect(averaged.history.epochs[0].loss).toBeCloseTo(plain.history.epochs[0].loss, 5);
  });

  test('model averaging is the row-weighted mean of models trained apart', async () => {
    const run = { steps: 4, sizes: [96, 32], data: rows.slice(0, 128), optimizer: new SGD({ learningRate: 0.5 }) };
    const { weights } = await train(2, classifier(), { ...run, fit: { averageEvery: 4 } });
    const batches = batchesOf(run.data, run.sizes, { batchSize: 32 });
    const four = Array.from({ length: 4 }, () => batches.next().value);
    const apart = [];
    for (const isFirst of [true, false]) {
      const model = classifier();
      model.compile({ loss: LOSS, optimizer: tf.train.sgd(0.5) });
      await trainWithTfjs(
        model,
        four.map((batch) => batch.filter(({ id }) => id < 96 === isFirst)),
        4,
      );
      apart.push(weightsOf(model));
    }
    expect(
      largestGap(
        weights,
        apart[0].map((value, index) => 0.75 * value + 0.25 * apart[1][index]),
      ),
    ).toBeLessThan(1e-6);
  });

  test.each([
    [2, { wire: 'bfloat16' }, 0.5],
    [4, { wire: 'bfloat16' }, 0.75],
    [2, { averageEvery: 8 }, 1 / 8],
  ])('on %i executors %j sends %f of the bytes and learns as well', async (executors, fit, share) => {
    await pretendHosts(await clusterOf(executors), ALL_APART);
    const run = async (options) => {
      const settings = { steps: 80, batchSize: 4, data: makeRows(320), sizes: [80, 80, 80, 80], fit: options };
      return (
        await train(executors, classifier({ units: 200 }), { ...settings, optimizer: new SGD({ learningRate: 0.05 }) })
      ).history.epochs[0];
    };
    const [thrifty, plain] = [await run(fit), await run({})];
    expect(thrifty.bytesSent / plain.bytesSent).toBeCloseTo(share, 1.7);
    expect(thrifty.loss).toBeCloseTo(plain.loss, 1);
    expect(thrifty.loss).not.toBe(plain.loss);
  });

  test('a batch for each executor is multiplied by their number', async () => {
    const data = await XShards.from(rows, { cluster: await clusterOf(3) });
    const history = await Estimator.fromModel({ model: classifier(), loss: LOSS }).fit(data, {
      ...QUIET,
      batchSizePerExecutor: 10,
    });
    expect(history.iteration).toBe(10);
  });
});
