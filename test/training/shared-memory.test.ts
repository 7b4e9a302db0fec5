import * as tf from '@tensorflow/tfjs';
import { Adam, Cluster, Estimator, LAMB, MaxIteration, MovingAverage, Prune, SeveralIteration, SGD } from 'shardfit';
import { describe, expect, onTestFinished, test } from 'vitest';
import { LOSS, largestGap, makeRows, seeded, useClusters, weightsOf, withSizes } from '../estimator/support.ts';
import { ALL_APART, type HostOf, pretendHosts, SHARES_MEMORY, sharedFilesOf } from './hosts.ts';

const clusterOf = useClusters();
const rows = makeRows(300).map((row) => ({ ...row, user: (row.id * 7) % 53, group: row.id % 3 }));
const SIZES = [70, 5, 100, 0, 125];
const COLUMNS = { featureCols: [['user'], ['group'], ['a', 'b', 'c']], labelCols: ['y'] };

/** One of its tables has fewer rows than there may be executors. */
function recommender({ between = [] as tf.layers.Layer[], ...hidden } = {}) {
  const inputs = [1, 1, 3].map((width) => tf.input({ shape: [width] }));
  const vectors = [53, 3].map((inputDim, input) =>
    tf.layers.flatten().apply(tf.layers.embedding({ inputDim, outputDim: 5 }).apply(inputs[input])),
  );
  const layers = [
    tf.layers.concatenate(),
    tf.layers.dense({ units: 37, activation: 'tanh', ...hidden }),
    ...between,
    tf.layers.dense({ units: 3, activation: 'softmax' }),
  ];
  const outputs = layers.reduce((value, layer) => layer.apply(value), [...vectors, inputs[2]]);
  return seeded(tf.model({ inputs, outputs }));
}

async function train(cluster: Cluster, { model = recommender(), fit = {}, steps = 20, ...settings } = {}) {
  const optimizer = new SGD({ learningRate: 0.1, momentum: 0.9 });
  const estimator = Estimator.fromModel({ model, loss: LOSS, optimizer, seed: 1, engine: 'compiled', ...settings });
  const data = await withSizes(cluster, rows, SIZES);
  const endTrigger = new MaxIteration(steps);
  const { epochs } = await estimator.fit(data, { ...COLUMNS, verbose: false, batchSize: 32, endTrigger, ...fit });
  const result = { weights: weightsOf(model), losses: epochs.map(({ loss }) => loss) };
  return { result, bytes: epochs.map(({ bytesSent }) => bytesSent), estimator, data };
}

async function onHosts<Result>(cluster: Cluster, hostOf: HostOf, work: () => Promise<Result>): Promise<Result> {
  const restore = await pretendHosts(cluster, hostOf);
  return work().finally(restore);
}

async function ownCluster(options): Promise<Cluster> {
  const cluster = await Cluster.local(options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

/** Everything that takes a norm, touches a whole weight, or keeps state beside the optimizer's. */
function demanding() {
  const between = [tf.layers.batchNormalization(), tf.layers.dropout({ rate: 0.2 })];
  const average = new MovingAverage({ decay: 0.8 });
  return {
    average,
    model: recommender({ kernelConstraint: tf.constraints.maxNorm({ maxValue: 0.5 }), between }),
    optimizer: new LAMB({ learningRate: 0.02 }),
    clipNorm: 0.1,
    fit: {
      microBatches: 2,
      actions: [new Prune({ sparsity: 0.4, frequency: 7, match: /kernel|embeddings/ }), average],
    },
  };
}

async function trainDemanding(cluster: Cluster, { steps = 20, ...fit } = {}) {
  const { average, ...options } = demanding();
  const trained = await train(cluster, { ...options, steps, fit: { ...options.fit, ...fit } });
  await average.applyTo(options.model);
  return { ...trained, result: { ...trained.result, average: weightsOf(options.model) } };
}

describe('after 20 steps of SGD, the weights are those of one executor with one thread', () => {
  test.each([
    [2, 1],
    [3, 1],
    [5, 1],
    [1, 2],
    [1, 3],
    [2, 2],
    [3, 3],
  ])('on %i executors with %i threads', async (executors, threads) => {
    const cluster = await (threads === 1 ? clusterOf(executors) : ownCluster({ executors, threads }));
    const [{ result }, { result: alone }] = [await train(cluster), await train(await clusterOf(1))];
    expect(largestGap(result.weights, alone.weights)).toBeLessThan(1e-5);
    expect(largestGap(result.weights, weightsOf(recommender()))).toBeGreaterThan(0.1);
  });
});

describe.runIf(SHARES_MEMORY)('shared memory', () => {
  const LAYOUTS: [number, string[]][] = [
    [2, []],
    [3, ['aba']],
    [4, ['aabb', 'abab']],
    [5, ['abbbc']],
  ];
  const FITS = {
    SGD: (cluster) => train(cluster),
    'lazy Adam': (cluster) =>
      train(cluster, { optimizer: new Adam({ learningRate: 0.01, lazy: true }), clipNorm: 0.1 }),
    'LAMB, clipping, constraints, micro-batches, pruning and averages': trainDemanding,
  };

  describe.each(LAYOUTS)(
    'on %i executors gives the bits of sockets and of the mixed clusters %j',
    (executors, mixed) => {
      test.each(Object.keys(FITS))('with %s', async (name) => {
        const cluster = await clusterOf(executors);
        const shared = await FITS[name](cluster);
        const apart = await onHosts(cluster, ALL_APART, () => FITS[name](cluster));
        expect(shared.result).toEqual(apart.result);
        expect([shared.bytes[0], apart.bytes[0] > 0]).toEqual([0, true]);
        for (const hosts of mixed) {
          const { result, estimator } = await onHosts(
            cluster,
            (rank) => hosts[rank],
            () => FITS[name](cluster),
          );
          expect(result, hosts).toEqual(apart.result);
          expect(await estimator.explain({ print: false })).toContain('Shared memory: within groups');
        }
      });
    },
  );

  test('what a neighbourhood needs from a remote rank is sent to it once', async () => {
    const cluster = await clusterOf(4);
    const bytesWith = async (hostOf: HostOf) => (await onHosts(cluster, hostOf, () => train(cluster))).bytes[0];
    // Of three peers two get gradients, and only one gets weights and embedding rows.
    expect((await bytesWith((rank) => rank >> 1)) / (await bytesWith(ALL_APART))).toBeLessThan(0.5);
  });

  test('a replacement on another host, and one that comes back, change no bit', async () => {
    const cluster = await ownCluster({ executors: 2, threads: 1 });
    const undisturbed = await trainDemanding(cluster, { steps: 40 });
    const away = Math.max(...cluster.executors.map(({ id }) => id)) + 1;
    await pretendHosts(cluster, (_, id) => id === away);
    let steps = 0;
    const onBatchEnd = () => void ([12, 28].includes(++steps) && process.kill(cluster.executors[1].pid, 'SIGKILL'));
    const { result, bytes } = await trainDemanding(cluster, { steps: 40, callbacks: { onBatchEnd } });
    expect(result).toEqual(undisturbed.result);
    expect([bytes[0], bytes[1] > 0, bytes[3]]).toEqual([0, true, 0]);
    expect(cluster.executors.flatMap(({ pid }) => sharedFilesOf(pid))).toEqual([]);
  });

  test('is let go whenever the replicas are', async () => {
    const cluster = await clusterOf(3);
    const held = () => cluster.executors.map(({ pid }) => sharedFilesOf(pid).length);
    const during: number[][] = [];
    const watch = { when: new SeveralIteration(3), run: () => void during.push(held()) };
    await train(cluster, { fit: { actions: [watch, new Prune({ sparsity: 0.5, frequency: 3 })] } });
    expect(Math.min(...during.flat())).toBeGreaterThan(0);
    expect(Math.max(...during.flat())).toBeLessThan(2 * Math.min(...during.flat()));
    expect(held()).toEqual([0, 0, 0]);
  });

  test("a loop of the user's own gives the bits of sockets, and may return the weights themselves", async () => {
    const cluster = await clusterOf(3);
    const loop = async () => {
      const estimator = Estimator.fromModel({ model: recommender(), loss: LOSS, clipNorm: 0.1, seed: 1 });
      const copies = await cluster.run(
        async ({ trainer }) => {
          for await (const batch of trainer.batches()) {
            const { tables } = await trainer.gradients(batch);
            for (const { rows } of Object.values(tables)) rows.set(rows.map((value) => 2 * value));
            await trainer.update();
          }
          return Object.values(trainer.weights);
        },
        { estimator, data: await withSizes(cluster, rows, SIZES), ...COLUMNS },
      );
      const weights = weightsOf(estimator.getModel());
      for (const copy of copies)
        expect(Float32Array.from(copy.flatMap((each) => [...each])).sort()).toEqual(weights.toSorted());
      return { weights, shared: (await estimator.explain({ print: false })).includes('Shared memory: yes') };
    };
    const { weights, shared } = await loop();
    expect(shared).toBe(true);
    expect(await onHosts(cluster, ALL_APART, loop)).toEqual({ weights, shared: false });
    expect(cluster.executors.flatMap(({ pid }) => sharedFilesOf(pid))).toEqual([]);
  });

  test('a loop that runs on after its call has failed harms no executor', async () => {
    const cluster = await clusterOf(2);
    const before = cluster.executors.map(({ id }) => id);
    const estimator = Estimator.fromModel({ model: recommender(), loss: LOSS });
    const failing = cluster.run(
      async ({ trainer, rank, barrier }) => {
        const { value: batch } = await trainer.batches()[Symbol.asyncIterator]().next();
        globalThis.leftBehind = { trainer, batch };
        await barrier();
        if (rank === 1) throw new Error('no such luck');
        await new Promise(() => {});
      },
      { estimator, data: await withSizes(cluster, rows, SIZES), ...COLUMNS },
    );
    await expect(failing).rejects.toThrow('no such luck');
    const later = await cluster.run(async () => {
      const { trainer, batch } = globalThis.leftBehind;
      const refused = await trainer.gradients(batch).then(() => false, Boolean);
      return [refused, Object.values(trainer.weights)[0].some((value) => value !== 0)];
    });
    expect(later.flat()).toEqual([true, true, true, true]);
    expect(cluster.executors.map(({ id }) => id)).toEqual(before);
  });
});
