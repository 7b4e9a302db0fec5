import * as tf from '@tensorflow/tfjs';
import { Adam, Cluster, Estimator, ExecutorError, ExecutorLostError, SeveralIteration, XShards } from 'shardfit';
import { afterEach, expect, test } from 'vitest';
import { ALL_APART, pretendHosts } from '../training/hosts.ts';
import { COLUMNS, classifier, LOSS, largestGap, makeRows, QUIET, weightsOf } from './support.ts';

const rows = makeRows(400);
let cluster;
afterEach(() => cluster.stop());

function fresh(units = 8) {
  const model = classifier({ units, between: [tf.layers.dropout({ rate: 0.2 })] });
  return Estimator.fromModel({
    model,
    loss: LOSS,
    optimizer: new Adam({ learningRate: 0.02 }),
    metrics: ['accuracy'],
    seed: 1,
  });
}

/** Fits for 300 steps, and calls `faults[step]` after that step. Callbacks on batches do not make a snapshot, so steps are replayed. */
async function fitWith(faults, options = {}, units = 8) {
  const data = await (await XShards.from(rows, { cluster, partitions: 6 })).repartition(5);
  const [estimator, fired, losses] = [fresh(units), [], []];
  const callbacks = { onBatchEnd: (_, { loss }) => void faults[losses.push(loss)]?.() };
  const actions = [{ when: new SeveralIteration(70), run: ({ iteration }) => fired.push(iteration) }];
  const { epochs } = await estimator.fit(data, {
    ...QUIET,
    batchSize: 4,
    epochs: 3,
    validationData: data,
    callbacks,
    actions,
    ...options,
  });
  const figures = epochs.map(({ rows, loss, metrics, validation }) => ({ rows, loss, metrics, validation }));
  return { weights: weightsOf(estimator.getModel()), figures, fired, losses };
}

const signal = (rank, name) => () => process.kill(cluster.executors[rank].pid, name);

test.each([
  ['repeated updates', {}, 8, ALL_APART],
  ['slices', {}, 20_000, ALL_APART],
  ['one host', {}, 8, () => 'here'],
  ['model averaging', { averageEvery: 4 }, 8, ALL_APART],
])('killed executors leave the same bits, figures and actions, with %s', async (_, options, units, hostOf) => {
  cluster = await Cluster.local({ executors: 2, threads: 1 });
  await pretendHosts(cluster, hostOf);
  const undisturbed = await fitWith({}, options, units);
  const before = cluster.executors.map(({ id }) => id);
  expect(await fitWith({ 5: signal(1, 'SIGKILL'), 200: signal(0, 'SIGKILL') }, options, units)).toEqual(undisturbed);
  expect(undisturbed.fired).toEqual([70, 140, 210, 280]);
  expect(cluster.executors.filter(({ id }) => before.includes(id))).toEqual([]);
});

test('a fit goes on with fewer executors when one leaves', async () => {
  cluster = await Cluster.local({ executors: 3, minExecutors: 2, threads: 1 });
  const undisturbed = await fitWith({});
  const shrunk = await fitWith({ 5: signal(0, 'SIGTERM') });
  expect(cluster.executors).toHaveLength(2);
  expect(largestGap(shrunk.weights, undisturbed.weights)).toBeLessThan(1e-4);
  expect(shrunk.losses).toHaveLength(300);
});

test('without a failure budget a lost executor rejects the fit, and the estimator stays whole', async () => {
  cluster = await Cluster.local({ executors: 2, maxFailures: 0 });
  const [, { id }] = cluster.executors;
  const error = await fitWith({ 5: signal(1, 'SIGKILL') }).catch((failure) => failure);
  expect(error).toBeInstanceOf(ExecutorLostError);
  expect(error.message).toContain(String(id));
});

test('evaluate recovers, and lost predictions are rebuilt with the weights that made them', async () => {
  cluster = await Cluster.local({ executors: 2, threads: 1 });
  const [estimator, data] = [fresh(), await XShards.from(rows, { cluster, partitions: 4 })];
  const scores = await estimator.evaluate(data, COLUMNS);
  const scored = await estimator.predict(data, COLUMNS);
  const expected = String(await scored.collect());
  signal(0, 'SIGKILL')();
  expect(await estimator.evaluate(data, COLUMNS)).toEqual(scores);
  await estimator.fit(data, QUIET);
  expect(String(await scored.collect())).toBe(expected);
});

test("an error in a user's metric names the executor and partition, and is not retried", async () => {
  cluster = await Cluster.local({ executors: 2 });
  const ids = cluster.executors.map(({ id }) => id);
  const add = function explode() {
    throw new Error('no such luck');
  };
  const metrics = [{ name: 'broken', higherIsBetter: true, empty: () => 0, add, merge: () => 0, result: () => 0 }];
  const error = await fresh()
    .evaluate(await XShards.from(rows, { cluster, partitions: 1 }), { ...COLUMNS, metrics })
    .catch((failure) => failure);
  expect(error).toBeInstanceOf(ExecutorError);
  expect(error.message).toMatch(/no such luck.*executor 0.*partition 0/s);
  expect(error.stack).toContain('explode');
  expect(cluster.executors.map(({ id }) => id)).toEqual(ids);
});
