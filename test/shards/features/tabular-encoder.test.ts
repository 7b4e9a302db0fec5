import { createRequire } from 'node:module';
import { Vector } from 'apache-arrow';
import { readCsv, TabularEncoder } from 'shardfit';
import { describe, expect, test } from 'vitest';
import { predictionColumns } from '../../../shards/features/tabular/predictions.ts';
import { range } from '../harness.ts';
import { closeTo, useShards, valuesOf } from './harness.ts';

const from = useShards();
const fit = async (data, options) => TabularEncoder.fit(await from(data), { labelCol: 'y', ...options });
const alternating = (length) => range(length).map((i) => i % 2);

describe('features', () => {
  const rows = {
    size: [1, 3, null, 5],
    sold: [true, true, false, false],
    colour: ['red', 'blue', 'red', null],
    y: ['b', 'a', 'b', 'b'],
  };
  const unit = Math.sqrt(3) / 2;

  test('numbers are standardised, a missing one is the mean with an indicator, and text is one-hot', async () => {
    const encoder = await fit(rows);
    expect(encoder.featureNames).toEqual([
      'size',
      'size (missing)',
      'sold',
      'colour (other)',
      'colour=red',
      'colour=blue',
    ]);
    expect(encoder.featureCount).toBe(6);
    const encoded = await encoder.transform(await from(rows));
    expect(await valuesOf(encoded, 'features')).toEqual(
      [
        [-1, 0, unit, 0, 1, 0],
        [0, 0, unit, 0, 0, 1],
        [0, 1, -unit, 0, 1, 0],
        [1, 0, -unit, 1, 0, 0],
      ].map(closeTo),
    );
    expect(await valuesOf(encoded, 'y')).toEqual([1, 0, 1, 1]);
  });

  test('later data may have another column order, unseen values, empty columns and no label', async () => {
    const later = await from({ colour: ['green', 'blue'], sold: [null, null], size: [Number.NaN, 7] });
    expect(await valuesOf((await fit(rows)).transform(later), 'features')).toEqual([
      [0, 1, 0, 1, 0, 0],
      [2, 0, 0, 0, 0, 1],
    ]);
  });

  test('categories are recognised when a later file types them otherwise', async () => {
    const encoder = await fit({ ok: ['True', 'False', 'Unknown'], dose: ['1.50', '2', 'none'], y: [0, 1, 0] });
    const [features] = await valuesOf(encoder.transform(await from({ ok: [true], dose: [1.5] })), 'features');
    expect(encoder.featureNames.filter((_, slot) => features[slot] === 1)).toEqual(['ok=True', 'dose=1.50']);
  });

  test('a date gives its trend, and the cycles that the data goes round', async () => {
    const hours = (step, count) => range(count).map((i) => new Date(Date.UTC(2020, 0, 1, i * step)));
    const data = { day: hours(24 * 10, 40), moment: hours(5, 40), y: alternating(40) };
    const encoder = await fit(data);
    expect(encoder.featureNames).toEqual([
      ...['day', 'day (sin year)', 'day (cos year)', 'day (sin week)', 'day (cos week)'],
      ...['moment', 'moment (sin week)', 'moment (cos week)', 'moment (sin day)', 'moment (cos day)'],
    ]);
    const features = await valuesOf(encoder.transform(await from(data)), 'features');
    expect(features[7].slice(3, 5)).toEqual(closeTo(features[0].slice(3, 5)));
    expect(features[6].slice(8)).toEqual(closeTo([1, 0]));
  });

  test('ids, constants and empty columns are left out, unless they are named', async () => {
    const n = range(30);
    const data = {
      PassengerId: n,
      name: n.map((i) => `p${i}`),
      paid: n,
      one: n.map(() => 1),
      same: n.map(() => 'a'),
      none: n.map(() => null),
      nested: n.map((i) => ({ i })),
      y: alternating(30),
    };
    const encoder = await fit(data);
    expect(encoder.featureCols).toEqual(['paid']);
    expect(Object.fromEntries(encoder.ignoredCols.map(({ column, reason }) => [column, reason]))).toEqual({
      PassengerId: 'id',
      name: 'id',
      one: 'constant',
      same: 'constant',
      none: 'empty',
      nested: 'type',
    });
    const named = await fit(data, { featureCols: ['PassengerId', 'one'] });
    expect((await valuesOf(named.transform(await from(data)), 'features'))[0]).toEqual(
      closeTo([-14.5 / Math.sqrt(77.5), 0]),
    );
    await expect(fit(data, { featureCols: ['nested'] })).rejects.toThrow(/"nested" holds values of type Struct/);
    await expect(fit(data, { excludeCols: ['paid'] })).rejects.toThrow(/no feature beside the label.*"name" \(id\)/);
  });

  test('a column of many values gets an id with embed, and otherwise slots for the most frequent', async () => {
    const n = range(15_000);
    const data = {
      user_id: n.map((i) => i % 5000),
      city: n.map((i) => `c${i % 40}`),
      kind: n.map((i) => `k${i % 3}`),
      y: alternating(n.length),
    };
    expect((await fit(data)).featureCount).toBe(1001 + 41 + 4);
    expect((await fit(data, { embed: true })).inputs).toEqual([
      { name: 'features', shape: [4], dtype: 'float32' },
      { name: 'user_id', shape: [1], dtype: 'int32', vocabularySize: 5001 },
      { name: 'city', shape: [1], dtype: 'int32', vocabularySize: 41 },
    ]);
    expect((await fit(data, { featureCols: ['city'], embed: true })).inputs.map(({ name }) => name)).toEqual(['city']);
  });
});

describe('the label', () => {
  const x = range(8);

  test.each([
    ['text', ['b', 'a', 'b', 'a', 'b', 'a', 'b', 'b'], ['a', 'b']],
    ['booleans', x.map((i) => i < 3), [false, true]],
    ['a few whole numbers', [10, 9, 10, 9, -1, -1, 9, 9], [-1, 9, 10]],
    ['64-bit numbers', x.map((i) => 2n ** 60n + BigInt(i % 2)), [2n ** 60n, 2n ** 60n + 1n]],
  ])('of %s has sorted classes, and is predicted in its own type', async (_, y, classes) => {
    const encoder = await fit({ x, y });
    expect(encoder).toMatchObject({
      task: 'classification',
      classes,
      classCounts: classes.map((value) => y.filter((label) => label === value).length),
    });
    const scores = Float32Array.from(
      [classes.length - 1, 0].flatMap((best) => classes.map((_, index) => Number(index === best))),
    );
    const [, [name, labels]] = predictionColumns(encoder.state.label, scores, classes.length, false);
    expect([name, ...new Vector([labels])]).toEqual(['predictedLabel', classes.at(-1), classes[0]]);
  });

  test('of small 64-bit numbers has classes that JSON can hold', async () => {
    expect((await fit({ x, y: x.map((i) => BigInt(i % 2)) })).classes).toEqual([0, 1]);
  });

  test('of two classes is predicted from one output', async () => {
    const { state } = await fit({ x, y: x.map((i) => (i < 3 ? 'yes' : 'no')) });
    const columns = predictionColumns(state.label, Float32Array.of(0.25, 0.5), 1, false);
    expect(columns.map(([, data]) => [...new Vector([data])])).toEqual([
      [0.25, 0.5],
      ['no', 'yes'],
    ]);
  });

  test('of fractions or many whole numbers is a quantity, unless task says otherwise', async () => {
    expect(await fit({ x, y: x })).toMatchObject({
      task: 'regression',
      classes: [],
      target: { mean: 3.5, deviation: Math.sqrt(6) },
    });
    expect((await fit({ x, y: x.map((i) => (i % 2) / 2) })).task).toBe('regression');
    expect((await fit({ x, y: x }, { task: 'classification' })).classes).toEqual(x);
  });
});

test.each([
  ['an unknown label', { x: [1], z: [1] }, {}, /labelCol: there is no column "y".*"x", "z"/],
  ['a mistyped option', { x: [1], y: [1] }, { featureCol: ['x'] }, /Did you mean "featureCols"/],
  ['missing labels', { x: [1, 2, 3], y: ['a', null, null] }, {}, /"y" has 2 missing values.*dropNulls/],
  ['one class', { x: [1, 2], y: ['a', 'a'] }, {}, /only the value "a"/],
  [
    'text for regression',
    { x: [1, 2], y: ['a', 'b'] },
    { task: 'regression' },
    /"y" holds text, but must hold numbers/,
  ],
  ['the label as a feature', { x: [1, 2], y: [0, 1] }, { featureCols: ['x', 'y'] }, /"y" is the label/],
  ['infinity', { x: [Infinity, 2], y: [0, 1] }, {}, /"x" has 1 infinite value/],
  ['no rows', { x: new Float64Array(), y: new Float64Array() }, {}, /no rows/],
])('fitting refuses %s', async (_, data, options, message) => {
  await expect(fit(data, options)).rejects.toThrow(message);
});

test('penguins, sorted by class and with gaps, give one encoder and finite features at any partitioning', async () => {
  const path = createRequire(import.meta.url).resolve('@observablehq/sample-datasets/penguins.csv');
  const results = [];
  for (const partitions of [1, 3, 7]) {
    const data = await readCsv(path, { ...from.options, partitions });
    const encoder = await TabularEncoder.fit(data, { labelCol: 'species' });
    results.push({ json: encoder.toJSON(), features: await valuesOf(encoder.transform(data), 'features') });
  }
  expect(results[0].features).toHaveLength(344);
  expect(results[0].features.flat().every(Number.isFinite)).toBe(true);
  expect(results.slice(1)).toEqual([results[0], results[0]]);
});
