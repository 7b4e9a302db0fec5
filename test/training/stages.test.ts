import * as tf from '@tensorflow/tfjs';
import { SGD } from 'shardfit';
import { expect, test } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { prepareTraining } from '../../src/estimator/fit/setup.ts';
import { weightsOfModel } from '../../src/estimator/programs.ts';
import { settle } from '../../src/estimator/settings.ts';
import { TrainingSession } from '../../src/training/session.ts';
import {
  COLUMNS,
  classifier,
  LOSS,
  largestGap,
  makeRows,
  useClusters,
  weightsOf,
  withSizes,
} from '../estimator/support.ts';
import { pretendHosts } from './hosts.ts';

const clusterOf = useClusters();

// A fit cuts stages only across machines, so this drives the session itself. Some executors hold no rows.
test.each([
  ['ab', {}],
  ['abcd', {}],
  ['aabb', {}],
  ['abcd', { microBatches: 2 }],
  ['abcd', { wire: 'bfloat16' }],
])('gradients that leave in stages give the same weights, on the hosts %s with %j', async (hosts, options) => {
  const cluster = await clusterOf(hosts.length);
  await pretendHosts(cluster, (rank) => hosts[rank]);
  const between = [30, 30, 30].map((units) => tf.layers.dense({ units, activation: 'tanh' }));
  const model = classifier({ units: 30, between });
  const settings = settle('test', { model, loss: LOSS, optimizer: new SGD({ momentum: 0.9 }), seed: 1 });
  const data = await withSizes(cluster, makeRows(80), [50, 27, 3]);
  const { feed, setup } = await prepareTraining(settings, data, { ...COLUMNS, batchSize: 8, ...options });

  async function trainedIn(stages) {
    const { program } = await compile({ model, mode: 'train', losses: [LOSS], engine: 'compiled', stages });
    expect(program.stages).toHaveLength(stages);
    const start = await weightsOfModel(settings, program.signature);
    const session = new TrainingSession(data.lineage.driver, feed, { ...setup, program }, start);
    const rates = new Float64Array(10).fill(0.05);
    await session.run({ iteration: 0, epoch: 0, place: 0, rates, settle: true, traceSteps: [] });
    const weights = (await session.weights()).flatMap(({ values }) => [...values]);
    await session.close();
    return weights;
  }
  const whole = await trainedIn(1);
  expect(largestGap(whole, weightsOf(model))).toBeGreaterThan(0.05);
  expect(largestGap(await trainedIn(3), whole)).toBeLessThan(options.wire ? 2e-3 : 1e-6);
});
