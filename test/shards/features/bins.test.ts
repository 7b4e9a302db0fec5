import fc from 'fast-check';
import { TabularEncoder } from 'shardfit';
import { expect, test } from 'vitest';
import { labelSplits } from '../../../shards/features/statistics/label-splits.ts';
import { randomSource } from '../../estimator/support.ts';
import { closeTo, useShards, valuesOf } from './harness.ts';

const shardsOf = useShards();
const fit = async (data, options) =>
  TabularEncoder.fit(await data, { labelCol: 'y', bins: true, onWarning() {}, ...options });
const binsOf = (encoder, column) => encoder.toJSON().features.find((feature) => feature.column === column).bins;
const clipped = (z) => z / Math.sqrt(1 + (z / 3) ** 2);

test('a number is scaled by its quartiles, and placed among its quantiles', async () => {
  const x = [30, 0, 1000, 2, null, 10, 1, 20, 4, 3];
  const rows = x.map((value, row) => ({ x: value, flag: row === 3, few: row % 3, y: row % 2 }));
  const encoder = await fit(shardsOf(rows), { bins: { count: 4 } });
  expect(binsOf(encoder, 'x')).toEqual({ median: 4, spread: 18, edges: [0, 2, 4, 20, 1000] });
  expect(binsOf(encoder, 'flag')).toEqual({ median: 0, spread: 0.5, edges: [0, 1] });
  expect(encoder.inputs).toEqual([
    { name: 'features', shape: [4], dtype: 'float32' },
    { name: 'bins', shape: [2], dtype: 'float32', binCount: 4 },
  ]);

  const later = [-5, 1, 12, null, 1000, 1e300].map((value) => ({ x: value, flag: true, few: 7 }));
  const encoded = await encoder.transform(await shardsOf(later));
  expect(await valuesOf(encoded, 'bins')).toEqual([0, 0.5, 2.5, 2, 4, 4].map((position) => [position, 2]));
  const values = [clipped(-9 / 18), clipped(-3 / 18), clipped(8 / 18), 0, clipped(996 / 18), 3];
  expect(await valuesOf(encoded, 'features')).toEqual(
    values.map((value, row) => closeTo([value, Number(row === 3), clipped(2), clipped(3)])),
  );
});

test.each([
  ['two classes', (isHigh) => isHigh],
  ['many classes', (isHigh, row) => `${isHigh} ${row % 12}`],
  ['a quantity far from 0', (isHigh, row) => 1e12 + 0.5 + 10 * isHigh + (row % 2)],
])('edges follow a step in a label of %s', async (_, labelOf) => {
  const random = randomSource(2);
  const rows = Array.from({ length: 1000 }, (_, row) => {
    const x = (row * 387) % 1000;
    return { x: x / 2, noise: random(), y: labelOf(x > 612, row) };
  });
  const data = await shardsOf(rows);
  const [following, plain] = await Promise.all(
    [true, false].map((followLabel) => fit(data, { bins: { count: 2, followLabel } })),
  );
  expect(binsOf(plain, 'x').edges).toEqual([0, 250, 499.5]);
  expect(binsOf(following, 'x').edges).toEqual([0, 250, 306, 306.5, 499.5]);
  expect(binsOf(following, 'noise')).toEqual(binsOf(plain, 'noise'));
});

/** The same tree, with each sum of squares taken from its definition. */
function splitsByDefinition(sorted, targets) {
  const squares = (start, end) => {
    const part = targets.slice(start, end);
    const means = part[0].map((_, i) => part.reduce((sum, target) => sum + target[i], 0) / part.length);
    return part.flatMap((target) => target.map((value, i) => (value - means[i]) ** 2)).reduce((a, b) => a + b);
  };
  const splits = [];
  while (splits.length < 16) {
    let best = { gain: (12 * squares(0, sorted.length)) / sorted.length };
    for (let at = 1; at < sorted.length; at++) {
      const start = Math.max(0, ...splits.filter((split) => split <= at));
      const end = Math.min(sorted.length, ...splits.filter((split) => split > at));
      if (at - start < 4 || end - at < 4 || sorted[at - 1] === sorted[at]) continue;
      const gain = squares(start, end) - squares(start, at) - squares(at, end);
      if (gain > best.gain) best = { gain, at };
    }
    if (best.at === undefined) break;
    splits.push(best.at);
  }
  return splits;
}

test('the tree makes the splits that its definition gives', () => {
  let splitCount = 0;
  const property = fc.property(fc.integer({ min: 1, max: 1e6 }), fc.integer({ min: 1, max: 4 }), (seed, width) => {
    const random = randomSource(seed);
    const sorted = Float64Array.from({ length: 120 }, () => Math.floor(60 * random())).sort();
    const levels = Array.from({ length: 5 }, random);
    const places = Int32Array.from(sorted, (x) => width * (random() < 0.1 ? random() : levels[Math.floor(x / 12)]));
    const values = sorted.map((x) => levels[Math.floor(x / 12)] + 0.2 * random());
    const targets = Array.from(places, (place, row) =>
      Array.from({ length: width }, (_, i) => (i === place ? values[row] : 0)),
    );
    const expected = splitsByDefinition(sorted, targets);
    expect(labelSplits(sorted, { width, indices: places, values })).toEqual(expected);
    splitCount += expected.length;
  });
  fc.assert(property, { seed: 1, numRuns: 12 });
  expect(splitCount).toBeGreaterThan(12);
});

test('any doubles give the same encoder at any partitioning, which saves and gives ordered, finite values', async () => {
  const value = fc.option(
    fc.oneof(fc.double({ noNaN: true, noDefaultInfinity: true }), fc.integer({ min: -2, max: 2 })),
  );
  const columns = fc.array(value, { minLength: 2, maxLength: 60, size: 'max' });
  const property = fc.asyncProperty(columns, fc.integer({ min: 2, max: 5 }), async (drawn, partitions) => {
    const x = [0.5, 1.5, 2.5, ...drawn];
    const rows = x.map((each) => ({ x: each, y: each > 1 }));
    const [whole, cut] = await Promise.all([1, partitions].map((count) => fit(shardsOf(rows, count))));
    expect(cut.toJSON()).toEqual(whole.toJSON());
    const loaded = TabularEncoder.fromJSON(JSON.parse(JSON.stringify(whole)));
    expect(binsOf(loaded, 'x')).toEqual(binsOf(whole, 'x'));

    const ascending = x.filter((each) => each !== null).sort((a, b) => a - b);
    const encoded = await loaded.transform(await shardsOf(ascending.map((each) => ({ x: each }))));
    const [values, positions] = await Promise.all(
      ['features', 'bins'].map(async (column) => (await valuesOf(encoded, column)).map(([first]) => first + 0)),
    );
    for (const list of [values, positions]) expect(list).toEqual(list.toSorted((a, b) => a - b));
    expect(values.every((each) => Math.abs(each) <= 3)).toBe(true);
    expect([positions[0], positions.at(-1)]).toEqual([0, loaded.inputs[1].binCount]);
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
});

test('the sample of a long table is the same at any partitioning, and the edges reach the extremes', async () => {
  const random = randomSource(4);
  const x = Float64Array.from({ length: 250_000 }, random);
  const table = { x, y: x.map((value) => Number(value + 0.1 * random() > 0.3)) };
  const [whole, cut] = await Promise.all([1, 7].map(async (count) => binsOf(await fit(shardsOf(table, count)), 'x')));
  expect(cut).toEqual(whole);
  const sorted = x.toSorted();
  expect([whole.edges[0], whole.edges.at(-1)]).toEqual([sorted[0], sorted.at(-1)]);
  expect([whole.median, whole.spread]).toEqual([expect.closeTo(0.5, 2), expect.closeTo(0.5, 2)]);
});

test('times a millisecond apart keep their own positions', async () => {
  const rows = [0, 4, 8, 2, 6].map((ms) => ({ at: new Date(Date.UTC(2024, 0, 1) + ms), y: ms > 3 }));
  const encoder = await fit(shardsOf(rows), { bins: { count: 2 } });
  const encoded = await encoder.transform(await shardsOf([{ at: '2024-01-01T00:00:00.005Z' }]));
  expect(await valuesOf(encoded, 'bins')).toEqual([[1.25]]);
  expect(await valuesOf(encoded, 'features')).toEqual([closeTo([clipped(0.25)])]);
});

test('columns with one value or none give 0, and no input of bins', async () => {
  const data = await shardsOf({ same: [5, 5, 5], none: new Float64Array(3).fill(Number.NaN), y: [0, 1, 0] });
  const encoder = await fit(data, { featureCols: ['same', 'none'] });
  expect(encoder.inputs.map(({ name }) => name)).toEqual(['features']);
  expect(await valuesOf(encoder.transform(await shardsOf([{ same: 9, none: 2 }])), 'features')).toEqual([[0, 0, 0]]);
});

test('mistakes are named', async () => {
  const data = await shardsOf([1, 5, 2, 9].map((bins) => ({ bins, y: bins > 2 })));
  await expect(fit(data, { bins: { count: 0 } })).rejects.toThrow(/bins\.count/);
  await expect(fit(data, { bins: 24 })).rejects.toThrow('{ count, followLabel }');
  const encoder = await fit(data);
  await expect(encoder.transform(data)).rejects.toThrow('already has a column "bins". Rename it, or change `binsCol`');
  expect(await valuesOf(encoder.transform(data, { binsCol: 'places' }), 'places')).toEqual([[0], [2], [1], [3]]);
  await expect(encoder.transform(await shardsOf([{ bins: Infinity }]), { binsCol: 'places' })).rejects.toThrow(
    'has 1 infinite value',
  );
  const damaged = encoder.toJSON();
  damaged.features[0].bins.edges.reverse();
  expect(() => TabularEncoder.fromJSON(damaged)).toThrow('the edges must ascend');
});
