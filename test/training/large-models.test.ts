import { execFileSync } from 'node:child_process';
import { serialize } from 'node:v8';
import * as tf from '@tensorflow/tfjs';
import { Adam, Cluster, Estimator, MaxIteration, XShards } from 'shardfit';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { scratchAllocator } from '../../src/storage/scratch.ts';
import { LOSS, makeRows, useClusters, useFolders } from '../estimator/support.ts';
import { interceptCalls, SHARES_MEMORY } from './hosts.ts';

const [clusterOf, newFolder] = [useClusters(), useFolders()];
const COLUMNS = { featureCols: ['id'], labelCols: ['y'] };
const QUIET = { ...COLUMNS, verbose: false };

/** Its zeros take no memory until they are written. */
function tableModel(inputDim, outputDim) {
  const kernelInitializer = tf.initializers.glorotUniform({ seed: 1 });
  const model = tf.sequential({
    layers: [
      tf.layers.embedding({ inputShape: [1], inputDim, outputDim, embeddingsInitializer: 'zeros' }),
      tf.layers.flatten(),
      tf.layers.dense({ units: 3, activation: 'softmax', kernelInitializer }),
    ],
  });
  onTestFinished(() => void model.dispose());
  return model;
}

const estimatorOf = (model, settings = {}) =>
  Estimator.fromModel({ model, loss: LOSS, optimizer: new Adam({ learningRate: 0.05 }), seed: 1, ...settings });

/** Gives a list that gains the bytes of each call that carries weights, in either direction. */
async function watchTransfers(cluster) {
  const sizes = [];
  await interceptCalls(cluster, (caller) => ({
    async call(id, task, input, options) {
      const result = await caller.call(id, task, input, options);
      if (['write', 'read', 'writeForward'].includes(task)) sizes.push(serialize([input, result]).length);
      return result;
    },
  }));
  return sizes;
}

test('weights travel in small messages, and state that waits in a file resumes to the same bits', async () => {
  const cluster = await clusterOf(2);
  const height = 1_100_000;
  const rows = makeRows(64).map(({ id, y }) => ({ id: (id % 8) * 157_000, y }));
  const data = await XShards.from(rows, { cluster, partitions: 2 });
  const fit = async (steps, settings, options = {}) => {
    const model = tableModel(height, 8);
    const endTrigger = new MaxIteration(steps);
    await estimatorOf(model, settings).fit(data, { ...QUIET, batchSize: 32, endTrigger, ...options });
    return Buffer.from(model.weights[0].read().dataSync().buffer);
  };
  const straight = await fit(4, {});
  const modelDir = newFolder();
  const halfway = await fit(2, { modelDir });
  const sizes = await watchTransfers(cluster);
  expect((await fit(4, { modelDir }, { resume: true, validationData: data })).equals(straight)).toBe(true);
  expect(halfway.equals(straight)).toBe(false);
  expect(sizes.reduce((total, size) => total + size)).toBeGreaterThan(6 * 4 * 8 * height);
  expect(Math.max(...sizes)).toBeLessThan(2 ** 20);
});

describe('arrays in a scratch file', () => {
  const roundTrip = () => {
    const allocate = scratchAllocator(2 ** 25);
    const arrays = [allocate(2 ** 24), allocate(2 ** 24)];
    arrays[1].set(Float32Array.of(1, 2), 5);
    arrays[0].set(Float32Array.of(3), 2 ** 24 - 1);
    expect([...arrays[0].subarray(2 ** 24 - 2, 2 ** 24), ...arrays[1].subarray(4, 9)]).toEqual([0, 3, 0, 1, 2, 0, 0]);
    return arrays[0];
  };

  test('read back, with zeros where nothing was written', () => {
    expect(roundTrip()).not.toBeInstanceOf(Float32Array);
  });

  test('stay in memory without a folder for temporary files', () => {
    vi.stubEnv('TMPDIR', `${newFolder()}/absent`);
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(roundTrip()).toBeInstanceOf(Float32Array);
  });

  test.runIf(process.platform === 'linux')('move to memory when the file cannot grow, and keep what it had', () => {
    const program = `
      import { scratchAllocator } from '#dist/src/storage/scratch.js';
      process.on('SIGXFSZ', () => {});
      const array = scratchAllocator(2 ** 25)(2 ** 25);
      array.set(Float32Array.of(1), 0);
      array.set(Float32Array.of(2), 2 ** 24);
      console.log(...array.subarray(0, 2), ...array.subarray(2 ** 24, 2 ** 24 + 1));`;
    const limited = ['-c', 'ulimit -f 100; exec "$0" --input-type=module -e "$1"', process.execPath, program];
    expect(String(execFileSync('sh', limited))).toBe('1 0 2\n');
  });
});

describe('is refused before any weight is sent', () => {
  async function refusalOf(cluster, estimator, options = {}, rows = makeRows(8)) {
    const sizes = await watchTransfers(cluster);
    const fitting = estimator.fit(await XShards.from(rows, { cluster }), { ...QUIET, ...options });
    const { message } = await fitting.then(() => expect.unreachable(), Object);
    expect(sizes).toEqual([]);
    return message;
  }

  /** Executors on a machine with so much memory. */
  async function clusterWith(mebibytes) {
    const cluster = await Cluster.local({ executors: 2, threads: 1 });
    onTestFinished(() => cluster.stop());
    const shrink = (_, bytes) => {
      process.getBuiltinModule('os').totalmem = () => bytes;
      process.getBuiltinModule('module').syncBuiltinESMExports();
    };
    await cluster.run(shrink, { args: [mebibytes * 2 ** 20] });
    return cluster;
  }

  test('a model over the limit', async () => {
    expect(await refusalOf(await clusterOf(2), estimatorOf(tableModel(2 ** 24, 65)))).toMatch(
      /has 1,090,519,238 weights, and the limit is 1,073,741,824 \(4 GiB\)\. Make/,
    );
  });

  test('a model over the limit of the portable back end', async () => {
    const estimator = estimatorOf(tableModel(2 ** 24, 13), { backend: 'onnx' });
    expect(await refusalOf(await clusterOf(1), estimator)).toMatch(/need 4\.\d+ GiB on one executor.*smaller model/);
  });

  test.runIf(SHARES_MEMORY)("a model or a batch that the executors' memory cannot hold", async () => {
    const cluster = await clusterWith(100);
    expect(await refusalOf(cluster, estimatorOf(tableModel(2 ** 20, 10)))).toMatch(
      /10,485,793 weights, 2 executors here need 121 MiB for weights, gradients and optimizer state.*limit is 100 MiB\. Spread/,
    );
    const layers = [
      tf.layers.dense({ inputShape: [1], units: 20_000, activation: 'tanh' }),
      tf.layers.batchNormalization(),
      tf.layers.dense({ units: 3, activation: 'softmax' }),
    ];
    const [wide, rows] = [estimatorOf(tf.sequential({ layers })), makeRows(2000)];
    expect(await refusalOf(cluster, wide, { batchSize: 2000 }, rows)).toMatch(/MiB for a batch.*smaller `batchSize`/);
    const fitting = wide.fit(await XShards.from(rows.slice(0, 16), { cluster }), { ...QUIET, batchSize: 8 });
    expect((await fitting).iteration).toBe(2);
  });
});
