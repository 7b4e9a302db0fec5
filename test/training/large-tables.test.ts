import * as tf from '@tensorflow/tfjs';
import { Adam, Estimator, LAMB, MaxIteration, MovingAverage, SGD } from 'shardfit';
import { describe, expect, test } from 'vitest';
import { LOSS, largestGap, makeRows, useClusters, withSizes } from '../estimator/support.ts';
import { ALL_APART, type HostOf, pretendHosts, SHARES_MEMORY, watchReplicas } from './hosts.ts';

const clusterOf = useClusters();
// The least that is sliced across hosts.
const [HEIGHT, WIDTH] = [2 ** 19, 16];
// Few ids from all over the table, so that a stale row would soon be read.
const idOf = (index) => Math.floor(((index % 23) * (HEIGHT - 1)) / 22);
const rows = makeRows(120).map((row) => ({ ...row, user: idOf(row.id), friend: idOf(row.id * 5), group: row.id % 3 }));
const COLUMNS = { featureCols: [['user'], ['friend'], ['group']], labelCols: ['y'] };

/** It looks its large table up twice, and has a small one too. */
function recommender(tableOptions = {}) {
  const inputs = [0, 1, 2].map(() => tf.input({ shape: [1] }));
  const embeddingsInitializer = 'zeros';
  const people = tf.layers.embedding({ inputDim: HEIGHT, outputDim: WIDTH, embeddingsInitializer, ...tableOptions });
  const groups = tf.layers.embedding({ inputDim: 3, outputDim: 2, embeddingsInitializer: 'ones' });
  const vectors = [people, people, groups].map((table, input) => tf.layers.flatten().apply(table.apply(inputs[input])));
  const kernelInitializer = tf.initializers.glorotUniform({ seed: 1 });
  const head = tf.layers.dense({ units: 3, activation: 'softmax', kernelInitializer });
  return tf.model({ inputs, outputs: head.apply(tf.layers.concatenate().apply(vectors)) });
}

async function train(executors, hostOf: HostOf, { model = recommender(), fit = () => ({}), ...settings } = {}) {
  const cluster = await clusterOf(executors);
  const restore = await pretendHosts(cluster, hostOf);
  const opened = await watchReplicas(cluster);
  const optimizer = new Adam({ learningRate: 0.05 });
  const estimator = Estimator.fromModel({ model, loss: LOSS, optimizer, seed: 1, ...settings });
  const data = await withSizes(cluster, rows, [50, 3, 67]);
  const options = { ...COLUMNS, verbose: false, batchSize: 16 };
  // The second fit starts from the optimizer state that the driver has gathered.
  for (const end of [4, 7]) await estimator.fit(data, { ...options, ...fit(), endTrigger: new MaxIteration(end) });
  restore();
  const [table, ...others] = model.weights.map((weight) => weight.read().dataSync());
  const used = Array.from({ length: 23 }, (_, index) => [...table.subarray(WIDTH * idOf(index)).subarray(0, WIDTH)]);
  const weights = Float32Array.from([...used.flat(), ...others.flatMap((values) => [...values])]);
  const held = opened.at(-1).map(({ pieces }) => pieces.filter(({ weight }) => weight === 0));
  const statesHeld = held.flat().reduce((total, { length }) => total + length, 0) / (HEIGHT * WIDTH);
  model.dispose();
  return { weights, statesHeld, estimator };
}

describe('a large table across hosts', () => {
  test.each(['auto', 'onnx'])(
    'has its state once, and the weights of one executor, on back end %s',
    async (backend) => {
      const [alone, apart] = [await train(1, ALL_APART, { backend }), await train(3, ALL_APART, { backend })];
      expect(apart.statesHeld).toBe(1);
      expect(largestGap(apart.weights, alone.weights)).toBeLessThan(1e-5);
      expect(Math.max(...alone.weights.subarray(0, 23 * WIDTH))).toBeGreaterThan(0.1);
    },
  );

  test.runIf(SHARES_MEMORY).each([
    ['lazy Adam', { optimizer: new Adam({ learningRate: 0.05, lazy: true }) }],
    [
      'LAMB, clipping, micro-batches and an average',
      {
        optimizer: new LAMB({ learningRate: 0.05 }),
        clipNorm: 0.1,
        fit: () => ({ microBatches: 3, actions: [new MovingAverage()] }),
      },
    ],
  ])('has the bits of shared memory with %s', async (_, settings) => {
    const together = await train(3, () => 'here', settings);
    for (const hosts of ['abc', 'aba']) {
      const { weights, statesHeld } = await train(3, (rank) => hosts[rank], settings);
      expect({ weights, statesHeld }, hosts).toEqual({ weights: together.weights, statesHeld: 1 });
    }
  });

  test('is updated whole on each host under a constraint, or without optimizer state', async () => {
    const model = recommender({ embeddingsConstraint: 'nonNeg' });
    expect((await train(3, ALL_APART, { model })).statesHeld).toBe(3);
    expect((await train(3, ALL_APART, { optimizer: new SGD({ learningRate: 0.1 }) })).statesHeld).toBe(3);
  });

  test("is whole on every rank of a user's own loop", async () => {
    const cluster = await clusterOf(3);
    await pretendHosts(cluster, ALL_APART);
    const estimator = Estimator.fromModel({ model: recommender(), loss: LOSS, optimizer: new Adam() });
    const sums = await cluster.run(
      async ({ trainer }) => {
        for await (const batch of trainer.batches()) {
          await trainer.gradients(batch);
          await trainer.update();
        }
        return Object.values(trainer.weights)[0].reduce((sum, value) => sum + Math.abs(value), 0);
      },
      { estimator, data: await withSizes(cluster, rows, [50, 3, 67]), ...COLUMNS },
    );
    expect(sums[0]).toBeGreaterThan(0);
    expect(sums).toEqual([sums[0], sums[0], sums[0]]);
  });
});
