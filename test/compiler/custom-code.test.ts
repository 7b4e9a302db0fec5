import * as tf from '@tensorflow/tfjs';
import { Estimator, SGD, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import { makeRows, QUIET, seeded, useClusters } from '../estimator/support.ts';
import { quarticLoss, SelfAttention } from './custom.mjs';
import { chain, dense } from './models.ts';
import { expectClose } from './oracle.ts';

const clusterOf = useClusters();
const weightsOf = (model: tf.LayersModel) => model.getWeights().flatMap((weight) => [...weight.dataSync()]);

function attentive() {
  const steps = tf.layers.reshape({ targetShape: [3, 2] });
  return seeded(chain([3], dense(6), steps, new SelfAttention({ heads: 2 }), tf.layers.flatten(), dense(1)));
}

test('a custom layer with dropout and a custom loss train alike on two executors, compiled or from a module', async () => {
  const data = await XShards.from(makeRows(45), { cluster: await clusterOf(2), partitions: 3 });
  const trained = async (options) => {
    const estimator = Estimator.fromModel({
      model: attentive(),
      optimizer: new SGD({ learningRate: 0.01 }),
      seed: 4,
      ...options,
    });
    await estimator.fit(data, { ...QUIET, batchSize: 11, epochs: 2 });
    return weightsOf(await estimator.getModel());
  };
  const power = 4;
  const compiled = await trained({ engine: 'compiled', loss: (yTrue, yPred) => yPred.sub(yTrue).pow(power).mean(-1) });
  const eager = await trained({ engine: 'tfjs', loss: quarticLoss, module: new URL('custom.mjs', import.meta.url) });
  expectClose(compiled, eager, 'weights');
  expect(compiled).not.toEqual(weightsOf(attentive()));
});
