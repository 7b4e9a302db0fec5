import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { crossValidate, Estimator, TabularEncoder, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import { mapFolds } from '../../../shards/operations/folds.ts';
import sklearn from '../../fixtures/choosing/sklearn.json' with { type: 'json' };
import { seeded, useClusters } from '../support.ts';
import { fixedRows, namedFixedEstimator } from './fixed.ts';

const clusterOf = useClusters();
const rows = fixedRows();
const dataOn = async (executors, partitions, given = rows) =>
  XShards.from(given, { cluster: await clusterOf(executors), partitions });
const idsOf = async (shards) => (await shards.head(1000)).map(({ id }) => id);
const foldsOf = (data, options) =>
  mapFolds(data.lineage, options, async (train, test) => ({
    train: await idsOf(XShards.wrap(train)),
    test: await idsOf(XShards.wrap(test)),
  }));

test.each([
  ['plain', { shuffle: false }],
  ['stratified', { shuffle: false, stratifyBy: 'kind' }],
  ['grouped', { groupBy: 'shop' }],
  ['forward', { timeCol: 'time' }],
])("%s folds and their scores are scikit-learn's", async (kind, options) => {
  const trained = [];
  const fit = async (train, fold) => {
    expect(train.schema.names).toEqual(Object.keys(rows[0]));
    const ids = await idsOf(train);
    trained[fold] = rows.map(({ id }) => (ids.includes(id) ? 'x' : '.')).join('');
    return namedFixedEstimator(train);
  };
  const result = await crossValidate(await dataOn(2, 3), fit, { folds: 4, metrics: ['accuracy'], ...options });
  const { train, accuracy, mean, deviation } = sklearn.folds[kind];
  expect(trained).toEqual(train);
  expect(result.folds.map((scores) => scores.accuracy)).toEqual(accuracy);
  expect(result.mean.accuracy).toBeCloseTo(mean, 12);
  expect(result.deviation.accuracy).toBeCloseTo(deviation, 12);
});

test('shuffled folds hold each row out once, evenly by stratum, whatever the cluster', async () => {
  const options = { folds: 3, stratifyBy: 'kind', seed: 4 };
  const folds = await foldsOf(await dataOn(1, 1), options);
  expect(await foldsOf(await dataOn(2, 7), options)).toEqual(folds);
  expect(await foldsOf(await dataOn(1, 1), { ...options, seed: 5 })).not.toEqual(folds);
  const sorted = (ids) => ids.toSorted((a, b) => a - b);
  expect(sorted(folds.flatMap(({ test }) => test))).toEqual([...rows.keys()]);
  for (const { train, test } of folds) {
    expect(sorted([...train, ...test])).toEqual([...rows.keys()]);
    for (const kind of ['red', 'green', 'blue']) {
      const share = rows.filter((row) => row.kind === kind).length / 3;
      expect(Math.abs(test.filter((id) => rows[id].kind === kind).length - share)).toBeLessThan(1);
    }
  }
});

test('however times tie, a fold trains on all that is earlier than its rows, and on nothing else', async () => {
  const counts = fc.array(fc.constantFrom(1, 2, 30), { minLength: 4, maxLength: 7 });
  const property = fc.asyncProperty(counts, async (sizes) => {
    const days = sizes.flatMap((size, day) => new Array(size).fill(day)).reverse();
    const dated = days.map((day, id) => ({ id, day: new Date(2024, 0, 1 + day) }));
    const folds = await foldsOf(await dataOn(1, 2, dated), { folds: 3, timeCol: 'day' });
    for (const { train, test } of folds) {
      const first = Math.min(...test.map((id) => days[id]));
      expect(Math.min(train.length, test.length)).toBeGreaterThan(0);
      expect(train).toEqual([...days.keys()].filter((id) => days[id] < first));
    }
    expect(folds[2].train.length + folds[2].test.length).toBe(days.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 6 });
});

test('rows without a group are one group', async () => {
  const grouped = [null, 'a', null, 'b', 'a', null].map((shop, id) => ({ id, shop }));
  const folds = await foldsOf(await dataOn(1, 2, grouped), { folds: 3, groupBy: 'shop' });
  expect(folds.map(({ test }) => test)).toEqual([[0, 2, 5], [1, 4], [3]]);
});

test('an encoder or a model that served another fold is refused', async () => {
  const data = await dataOn(1, 2);
  const options = { labelCol: 'y', featureCols: ['a', 'b'] };
  const modelFor = () =>
    seeded(tf.sequential({ layers: [tf.layers.dense({ inputShape: [2], units: 1, activation: 'sigmoid' })] }));
  const [encoder, model] = [await TabularEncoder.fit(data, options), modelFor()];
  const sharing = (shared) => async (train) =>
    Estimator.fromModel({
      model: modelFor(),
      encoder: await TabularEncoder.fit(train, options),
      loss: 'binaryCrossentropy',
      ...shared,
    });
  expect((await crossValidate(data, sharing({}), { folds: 2 })).folds.map(({ rows }) => rows)).toEqual([52, 51]);
  await expect(crossValidate(data, sharing({ encoder }))).rejects.toThrow('two folds got the same encoder');
  await expect(crossValidate(data, sharing({ model }))).rejects.toThrow('two folds got the same model');
});

test.each([
  [{ folds: 200 }, 'has 103 rows, too few for 200 folds'],
  [{ groupBy: 'kind' }, 'has 3 groups, too few for 5 folds'],
  [{ timeCol: 'y', folds: 2 }, '"y" has 2 different times'],
  [{ timeCol: 'kind' }, 'Make it dates or numbers'],
  [{ timeCol: 'gappy' }, 'is missing in 1 of the rows'],
  [{ groupBy: 'shp' }, 'Did you mean "shop"'],
  [{ groupBy: 'shop', stratifyBy: 'y' }, 'exclude each other'],
  [{ metrics: ['acuracy'] }, 'Unknown metric'],
  [{}, 'must return the estimator'],
])('%o is refused', async (options, message) => {
  const data = await dataOn(
    1,
    2,
    rows.map((row) => ({ ...row, gappy: row.id || null })),
  );
  await expect(crossValidate(data, () => undefined, options)).rejects.toThrow(message);
});
