import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import * as shardfit from 'shardfit';
import { describe, expect, onTestFinished, test } from 'vitest';
import { range, rowsOf } from '../harness.ts';
import { useShards, valuesOf } from './harness.ts';

const { HashedCross, Imputer, MinMaxScaler, NegativeSampler, OneHotEncoder, StandardScaler, StringIndexer, Tokenizer } =
  shardfit;
const from = useShards();

async function applied(Kind, columns, options, later = columns) {
  const fitted = await Kind.fit(await from(columns), options);
  return { fitted, result: await fitted.transform(await from(later)) };
}

test('StringIndexer numbers by frequency, then by value, keeps 0 for the rest, and has an inverse', async () => {
  const columns = { c: ['z', 'b', 'z', 'a', null, '__proto__'], n: [5, 5, 7, 7, 7, 9] };
  const { fitted, result } = await applied(
    StringIndexer,
    columns,
    { cols: ['c', 'n'] },
    { c: ['a', 'new', null, 'z'], n: [5, 6, 7, 9] },
  );
  expect([fitted.vocabulary('c'), fitted.vocabulary('n'), fitted.vocabularySize('n')]).toEqual([
    ['z', '__proto__', 'a', 'b'],
    [7, 5, 9],
    4,
  ]);
  expect(await valuesOf(result, 'c')).toEqual([3, 0, 0, 1]);
  expect(await valuesOf(fitted.inverseTransform(result), 'n')).toEqual([5, null, 7, 9]);
  await expect(fitted.inverseTransform(await from({ c: [5], n: [1] }))).rejects.toThrow(
    /"c" has 1 value outside the indexer's ids \(0 to 4\): 5/,
  );
  expect((await StringIndexer.fit(await from(columns), { cols: ['n'], minCount: 2 })).vocabulary('n')).toEqual([7, 5]);
});

test('OneHotEncoder has a slot for the values that it left out', async () => {
  const { fitted, result } = await applied(
    OneHotEncoder,
    { c: ['b', 'a', 'b', 'c', null] },
    { cols: ['c'], maxSize: 2 },
  );
  expect(fitted.width('c')).toBe(3);
  expect(await valuesOf(result, 'c')).toEqual([
    [0, 1, 0],
    [0, 0, 1],
    [0, 1, 0],
    [1, 0, 0],
    [1, 0, 0],
  ]);
  await expect(OneHotEncoder.fit(await from({ c: range(10_001) }), { cols: ['c'] })).rejects.toThrow(
    /10001 categories.*maxSize/,
  );
});

test.each([
  [StandardScaler, {}, [-1, 0, null, 1], 0],
  [StandardScaler, { withMean: false }, [1, 2, null, 3], 0],
  [StandardScaler, { withStd: false }, [-2, 0, null, 2], 0],
  [MinMaxScaler, {}, [0, 0.5, null, 1], 0.5],
  [MinMaxScaler, { min: -1, max: 3 }, [-1, 1, null, 3], 1],
])(
  '%o with %o scales, keeps nulls, copes with a constant and has an inverse',
  async (Kind, options, scaled, constant) => {
    const { fitted, result } = await applied(
      Kind,
      { x: [2, 4, null, 6], k: [7, 7, 7, 7] },
      { cols: ['x', 'k'], ...options },
    );
    expect([await valuesOf(result, 'x'), await valuesOf(result, 'k')]).toEqual([scaled, Array(4).fill(constant)]);
    const restored = await fitted.inverseTransform(result);
    expect([await valuesOf(restored, 'x'), await valuesOf(restored, 'k')]).toEqual([
      [2, 4, null, 6],
      [7, 7, 7, 7],
    ]);
  },
);

describe('Imputer', () => {
  test('fills numbers with their mean and other columns with their most frequent value', async () => {
    const columns = { x: [1, Number.NaN, 2, null], c: ['a', 'b', 'b', null], b: [null, true, true, false] };
    const { fitted, result } = await applied(Imputer, columns, { cols: ['x', 'c', 'b'], indicator: true });
    expect(fitted.values).toEqual({ x: 1.5, c: 'b', b: true });
    const rows = await rowsOf(result);
    expect(rows[0]).toEqual({ x: 1, c: 'a', b: true, x_missing: 0, c_missing: 0, b_missing: 1 });
    expect(rows[3]).toEqual({ x: 1.5, c: 'b', b: false, x_missing: 1, c_missing: 1, b_missing: 0 });
  });

  test('keeps 64-bit values exact', async () => {
    const big = 2n ** 60n + 1n;
    const { result } = await applied(Imputer, { x: [big, big, null, 1n] }, { cols: ['x'], strategy: 'mostFrequent' });
    expect(await valuesOf(result, 'x')).toEqual([big, big, big, 1n]);
  });

  test('finds the median that sorting finds', async () => {
    const value = fc.oneof(fc.double({ min: -1e300, max: 1e300, noNaN: true }), fc.integer({ min: -3, max: 3 }));
    const agrees = async (values, partitions) => {
      const imputer = await Imputer.fit(await from({ x: Float64Array.from([...values, Number.NaN]) }, partitions), {
        cols: ['x'],
        strategy: 'median',
      });
      const sorted = values.toSorted((a, b) => a - b);
      return imputer.values.x === (sorted[(values.length - 1) >> 1] + sorted[values.length >> 1]) / 2;
    };
    await fc.assert(fc.asyncProperty(fc.array(value, { minLength: 1 }), fc.integer({ min: 1, max: 3 }), agrees), {
      seed: 1,
      numRuns: 15,
    });
  });

  test('refuses a column that it cannot learn from', async () => {
    await expect(Imputer.fit(await from({ x: [Number.NaN] }), { cols: ['x'] })).rejects.toThrow(
      /"x" has only missing values/,
    );
    await expect(Imputer.fit(await from({ x: ['a'] }), { cols: ['x'], strategy: 'mean' })).rejects.toThrow(
      /"x" holds text/,
    );
  });
});

test('HashedCross tells combinations apart and spreads them evenly', async () => {
  const columns = { a: ['x', 'y', 'xy', 'x', null, ''], b: ['y', 'x', '', 'y', 'y', 'y'] };
  const ids = await valuesOf(
    (await applied(HashedCross, columns, { cols: ['a', 'b'], buckets: 2 ** 20 })).result,
    'a_x_b',
  );
  expect(ids.map((id) => ids.indexOf(id))).toEqual([0, 1, 2, 0, 4, 5]);
  const grid = { a: range(10_000).map((i) => i % 100), b: range(10_000).map((i) => Math.floor(i / 100)) };
  const spread = await valuesOf((await applied(HashedCross, grid, { cols: ['a', 'b'], buckets: 10 })).result, 'a_x_b');
  for (const bucket of range(10))
    expect(Math.abs(spread.filter((id) => id === bucket).length - 1000)).toBeLessThan(120);
});

test('Tokenizer splits words in any script, and pads or cuts at either end', async () => {
  const columns = { t: ['The cat, the CAFÉ!', 'don’t 猫が', null] };
  const { fitted, result } = await applied(
    Tokenizer,
    columns,
    { col: 't' },
    { t: ["the cafe\u0301 don't bark", '猫', null] },
  );
  expect(fitted).toMatchObject({
    vocabulary: ['the', 'café', 'cat', "don't", 'が', '猫'],
    vocabularySize: 8,
    length: 4,
  });
  expect(await valuesOf(result, 't')).toEqual([
    [2, 3, 5, 1],
    [7, 0, 0, 0],
    [0, 0, 0, 0],
  ]);
  const options = { col: 't', outputCol: 'ids', length: 2, maxSize: 1, pad: 'start', truncate: 'start' };
  expect(await valuesOf((await applied(Tokenizer, columns, options, { t: ['a b the', 'the'] })).result, 'ids')).toEqual(
    [
      [1, 2],
      [0, 2],
    ],
  );
});

describe('NegativeSampler', () => {
  const names = { userCol: 'u', itemCol: 'i' };

  test('follows each pair with distinct items that its user has nowhere, drawn evenly', async () => {
    const pairs = {
      u: [...range(600).map(() => 'ann'), ...range(10).map((i) => `other ${i}`)],
      i: [...range(600).map((i) => (i % 2) * 4), ...range(10)],
    };
    const data = await from(pairs, 3);
    const sampler = await NegativeSampler.fit(data, names);
    const exclude = await from({ u: ['ann'], i: [9] });
    const rows = await rowsOf(await sampler.transform(data, { negatives: 3, exclude }));
    expect(rows.filter((_, place) => place % 4 === 0)).toEqual(
      pairs.u.map((u, row) => ({ u, i: pairs.i[row], label: 1 })),
    );
    for (let place = 0; place < rows.length; place += 4)
      expect(new Set(rows.slice(place, place + 4).map(({ i }) => i)).size).toBe(4);
    const drawn = rows.filter(({ u, label }) => u === 'ann' && label === 0);
    const counts = range(10).map((item) => drawn.filter(({ i }) => i === item).length);
    expect([counts[0], counts[4], counts[9]]).toEqual([0, 0, 0]);
    for (const item of [1, 2, 3, 5, 6, 7, 8]) expect(Math.abs(counts[item] - 1800 / 7)).toBeLessThan(50);
    expect(await rowsOf(await sampler.transform(data, { negatives: 3, exclude, seed: 1 }))).not.toEqual(rows);
  });

  test('gives fewer negatives to a user who has had nearly everything', async () => {
    const { result } = await applied(NegativeSampler, { u: [1, 1, 2], i: ['a', 'b', 'a'] }, names);
    expect((await rowsOf(result)).map(({ u, i, label }) => `${u}${i}${label}`)).toEqual(['1a1', '1b1', '2a1', '2b0']);
  });
});

describe.each([
  ['HashedCross', { cols: ['c', 'n'], buckets: 1000 }],
  [
    'ImagePreprocessor',
    { col: 'pixels', inputShape: [2, 2, 1], size: [3, 3], crop: [2, 2], flip: true, normalize: true },
  ],
  ['Imputer', { cols: ['x', 'c'], indicator: true }],
  ['MinMaxScaler', { cols: ['x'] }],
  ['NegativeSampler', { userCol: 'c0', itemCol: 'n' }],
  ['OneHotEncoder', { cols: ['c'] }],
  ['StandardScaler', { cols: ['x'] }],
  ['StringIndexer', { cols: ['c', 'n'] }],
  ['TabularEncoder', { labelCol: 'c0', embed: ['n'] }],
  ['Tokenizer', { col: 'text' }],
])('%s', (name, options) => {
  const Kind = new Map(Object.entries(shardfit)).get(name);
  const rows = range(12).map((i) => ({
    x: i % 5 === 0 ? null : 1e6 / (i + 1) + 0.1,
    n: (i * i) % 11,
    c: i === 7 ? null : `c${(i * 7) % 4}`,
    c0: `u${i % 5}`,
    day: new Date(Date.UTC(2020, i, 1, i)),
    text: `w${i % 2} and w${i % 3}`,
    pixels: Uint8Array.of(i, 20 * i, 255 - i, 3),
  }));
  const fixture = fileURLToPath(new URL(`../../fixtures/features-v1/${name}.json`, import.meta.url));
  const outputOf = async (fitted, partitions) => rowsOf(await fitted.transform(await from(rows, partitions)));

  test('is the same at any partitioning, and after a save and a load', async () => {
    const folder = await mkdtemp(join(tmpdir(), 'features-'));
    onTestFinished(() => rm(folder, { recursive: true }));
    const fitted = await Kind.fit(await from(rows, 1), options);
    const expected = await outputOf(fitted, 1);
    for (const partitions of [5, 14]) {
      await (await Kind.fit(await from(rows, partitions), options)).save(join(folder, 'new', 'fitted.json'));
      const loaded = await Kind.load(join(folder, 'new', 'fitted.json'));
      expect(loaded.toJSON()).toEqual(fitted.toJSON());
      expect(await outputOf(loaded, partitions)).toEqual(expected);
    }
  });

  test('opens a file of the first format and gives the rows that it gave then', async () => {
    const output = (await outputOf(await Kind.load(fixture), 2)).slice(0, 8);
    const text = JSON.stringify(output, (_, value) => (ArrayBuffer.isView(value) ? [...value] : value));
    expect(JSON.parse(text)).toEqual(JSON.parse(await readFile(fixture.replace('.json', '.rows.json'), 'utf8')));
    const json = JSON.parse(await readFile(fixture, 'utf8'));
    expect(() => Kind.fromJSON({ ...json, version: 3 })).toThrow(/version 3.*Upgrade shardfit/);
    expect(() => Kind.fromJSON({ format: json.format, version: 1 })).toThrow(`damaged ${name}`);
  });
});

test('loading the wrong file says what it is', async () => {
  const path = fileURLToPath(new URL('../../fixtures/features-v1/Tokenizer.json', import.meta.url));
  await expect(Imputer.load(path)).rejects.toThrow(/Tokenizer.json is not a saved Imputer: its format is Tokenizer/);
  await expect(Imputer.load(fileURLToPath(import.meta.url))).rejects.toThrow(/is not complete JSON/);
});

test('shards that were not awaited are named as such', async () => {
  const pending = from({ x: [1] });
  await expect(StandardScaler.fit(pending, { cols: ['x'] })).rejects.toThrow(/given a promise. Await it/);
  await pending;
});
