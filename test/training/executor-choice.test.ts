import * as tf from '@tensorflow/tfjs';
import { Cluster, Estimator, XShards } from 'shardfit';
import { describe, expect, onTestFinished, test } from 'vitest';
import { processLimits } from '../../src/cluster/limits.ts';
import { compile } from '../../src/compiler/compile.ts';
import { executorsForFit } from '../../src/training/executor-choice.ts';
import { chain, dense } from '../compiler/models.ts';
import { classifier, LOSS, largestGap, makeRows, QUIET, weightsOf } from '../estimator/support.ts';
import { ALL_APART, pretendHosts } from './hosts.ts';

describe('the threads of those who train', () => {
  const members = [0, 1, 2, 3].map((id) => ({ id, threads: 1, memoryBytes: 2 ** 20 }));
  const convolutions = () => [1, 2].map(() => tf.layers.conv2d({ filters: 16, kernelSize: 3, activation: 'relu' }));
  const [small, busy] = [() => chain([8], dense(16), dense(1)), () => chain([28, 28, 1], ...convolutions())];

  test.each([
    ['a small model', small, {}, [4]],
    ['a small model on ONNX Runtime', small, { backend: 'onnx' }, [4]],
    ['much work for each weight', busy, {}, [4]],
    ['much work for each weight on ONNX Runtime', busy, { backend: 'onnx' }, [1, 1, 1, 1]],
    ['a large batch on ONNX Runtime', small, { batchSize: 100_000, backend: 'onnx' }, [1, 1, 1, 1]],
    [
      'a step of little but lookups',
      () => chain([8], tf.layers.embedding({ inputDim: 9, outputDim: 16 })),
      {},
      [1, 1, 1, 1],
    ],
    ['more rows than one executor holds', small, { rows: 100_000 }, [1, 1, 1, 1]],
    ['model averaging', small, { aggregation: { averageEvery: 4 } }, [1, 1, 1, 1]],
    ['a layout that the user chose', small, { poolsThreads: false }, [1, 1, 1, 1]],
  ])('with %s', async (_, make, { rows = 100, poolsThreads = true, ...options }, threads) => {
    const { program } = await compile({ model: make(), mode: 'train', losses: ['meanSquaredError'] });
    const setup = {
      program,
      batchSize: 64,
      source: { sizes: [rows], feed: { layout: { words: 9, inputs: [] } } },
      ...options,
    };
    expect(executorsForFit({ members, poolsThreads }, setup).map((trainer) => trainer.threads)).toEqual(threads);
  });
});

test('a survivor trains, not the replacement that has taken the first rank', async () => {
  const members = [2, 1].map((id) => ({ id, threads: 1, memoryBytes: 2 ** 20 }));
  const { program } = await compile({ model: chain([8], dense(1)), mode: 'train', losses: ['meanSquaredError'] });
  const setup = { program, batchSize: 64, source: { sizes: [100], feed: { layout: { words: 9, inputs: [] } } } };
  expect(executorsForFit({ members, poolsThreads: true }, setup)).toMatchObject([{ id: 1, threads: 2 }]);
});

test.runIf(processLimits().cores > 1)('one executor trains for all, to the same weights, and may be lost', async () => {
  const train = async (layout) => {
    const cluster = await Cluster.local(layout);
    onTestFinished(() => cluster.stop());
    await pretendHosts(cluster, ALL_APART);
    const data = await XShards.from(makeRows(64), { cluster, partitions: 4 });
    const estimator = Estimator.fromModel({ model: classifier(), loss: LOSS, optimizer: 'sgd', seed: 1 });
    const onEpochEnd = (epoch) => void (epoch === 1 && process.kill(cluster.executors[0].pid, 'SIGKILL'));
    const { epochs } = await estimator.fit(data, { ...QUIET, epochs: 4, batchSize: 8, callbacks: { onEpochEnd } });
    return { bytes: epochs.at(-1).bytesSent, weights: weightsOf(estimator.getModel()) };
  };
  const [pooled, split] = [await train({}), await train({ executors: 2 })];
  expect([pooled.bytes, split.bytes > 0]).toEqual([0, true]);
  expect(largestGap(pooled.weights, split.weights)).toBeLessThan(1e-6);
});
