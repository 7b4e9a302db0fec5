import * as tf from '@tensorflow/tfjs';
import { Estimator, HitRatio, Pipeline, StandardScaler, TabularEncoder, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import sklearn from '../../fixtures/choosing/sklearn.json' with { type: 'json' };
import { seeded, useClusters } from '../support.ts';
import { FIXED_COLUMNS, fixedEstimator, fixedRows } from './fixed.ts';

const clusterOf = useClusters();
const dataOn = async (executors, partitions) =>
  XShards.from(fixedRows(), { cluster: await clusterOf(executors), partitions });

test.each(['accuracy', 'auc', 'loss'])("by %s it is scikit-learn's, given the same shuffles", async (metric) => {
  // As logits, predictions that should tie do so exactly.
  const estimator = fixedEstimator({ fromLogits: true });
  const found = await estimator.importance(await dataOn(2, 3), { ...FIXED_COLUMNS, metric, repeats: 3 });
  const expected = Object.entries(sklearn.importance[metric]).sort(([, a], [, b]) => b.importance - a.importance);
  expect(found).toEqual(
    expected.map(([column, { importance, deviation }]) => ({
      column,
      importance: expect.closeTo(importance, 5),
      deviation: expect.closeTo(deviation, 5),
    })),
  );
});

test('neither partitions nor executors change it, and the seed does', async () => {
  const estimator = fixedEstimator({ metrics: ['auc'] });
  const options = { ...FIXED_COLUMNS, repeats: 1 };
  const alone = await estimator.importance(await dataOn(1, 1), options);
  expect(await estimator.importance(await dataOn(2, 7), options)).toEqual(alone);
  expect(await estimator.importance(await dataOn(1, 1), { ...options, seed: 2 })).not.toEqual(alone);
});

test('it names the raw columns behind a pipeline, each once, and no ignored one', async () => {
  const data = await dataOn(1, 2);
  const scaler = await StandardScaler.fit(data, { cols: ['a'] });
  const tabular = await TabularEncoder.fit(await scaler.transform(data), { labelCol: 'y', featureCols: ['a', 'kind'] });
  const layers = [tf.layers.dense({ inputShape: [tabular.featureCount], units: 1, activation: 'sigmoid' })];
  const estimator = Estimator.fromModel({
    model: seeded(tf.sequential({ layers })),
    encoder: new Pipeline([scaler, tabular]),
    loss: 'binaryCrossentropy',
  });
  const found = await estimator.importance(data, { repeats: 1 });
  expect(found.map(({ column }) => column).sort()).toEqual(['a', 'kind']);
  expect(found.map(({ importance }) => importance)).not.toContain(0);
});

test("a metric's groups stay whole while the model's copy of that column is shuffled", async () => {
  const options = { featureCols: ['a', 'b', 'shop'], labelCols: ['y'], repeats: 2 };
  const metric = new HitRatio({ k: 1, groupCol: 'shop' });
  const found = await fixedEstimator().importance(await dataOn(1, 2), { ...options, metric });
  expect(found.find(({ column }) => column === 'shop')).toEqual({ column: 'shop', importance: 0, deviation: 0 });
});

test('it refuses a score that is not one finite number', async () => {
  const data = await dataOn(1, 2);
  const importance = (rows, metric) => fixedEstimator().importance(rows, { ...FIXED_COLUMNS, metric, onWarning() {} });
  await expect(importance(data, 'confusionMatrix')).rejects.toThrow('is not one number');
  await expect(importance(await data.filter(({ y }) => y === 1), 'auc')).rejects.toThrow('auc is NaN on these rows');
});
