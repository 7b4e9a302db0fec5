import * as tf from '@tensorflow/tfjs';
import { Table, tableFromArrays } from 'apache-arrow';
import { describe, expect, test } from 'vitest';
import { XShards } from '../../src/index.ts';
import { columnOf, ids, range, rowsOf, useCluster } from './harness.ts';

const on = useCluster();
const typesOf = (shards) => Object.fromEntries(shards.schema.fields.map(({ name, type }) => [name, String(type)]));

describe('data in memory', () => {
  test('rows keep every value, and missing ones stay missing', async () => {
    const rows = [
      { n: 0.1, big: 2n ** 62n, text: 'é\0😀', flag: true, when: new Date(-1), tags: ['a'], at: { x: 1 } },
      { n: null, big: null, text: null, flag: null, when: null, tags: null, at: null },
      { n: Number.NaN, big: -1n, text: '\ufeff007', flag: false, when: new Date(1e12), tags: [], at: { x: null } },
    ];
    for (const partitions of [1, 2, 5]) {
      expect(await rowsOf(await XShards.from(rows, { ...on, partitions }))).toEqual(rows);
    }
  });

  test('a key that only later rows have becomes a column', async () => {
    expect(await rowsOf(await XShards.from([{ a: 1 }, { b: 'x' }], on))).toEqual([
      { a: 1, b: null },
      { a: null, b: 'x' },
    ]);
  });

  test('tensors become fixed-size lists in row-major order', async () => {
    const flat = Float32Array.from(range(8));
    const nested = tf.tensor(flat, [2, 2, 2]);
    const shards = await XShards.from(
      {
        shaped: { data: flat, shape: [2, 2, 2] },
        tensor: nested,
        arrays: nested.arraySync(),
        cells: tf.unstack(nested),
        y: Uint8Array.of(1, 2),
      },
      { ...on, partitions: 2 },
    );
    expect(typesOf(shards)).toEqual({
      shaped: 'FixedSizeList[4]<Float32>',
      tensor: 'FixedSizeList[4]<Float32>',
      arrays: 'FixedSizeList[4]<Float64>',
      cells: 'FixedSizeList[4]<Float32>',
      y: 'Uint8',
    });
    const [, last] = await rowsOf(shards);
    for (const name of ['shaped', 'tensor', 'arrays', 'cells']) expect([...last[name]]).toEqual([4, 5, 6, 7]);
  });

  test('an Arrow table of several batches with different dictionaries reads in order', async () => {
    const [first, second] = [tableFromArrays({ k: ['a', 'b'] }), tableFromArrays({ k: ['c', 'a'] })];
    second.schema.fields[0].type.id = first.schema.fields[0].type.id;
    const shards = await XShards.from(new Table([...first.batches, ...second.batches]), { ...on, partitions: 3 });
    expect(await columnOf(shards, 'k')).toEqual(['a', 'b', 'c', 'a']);
  });

  test('the default partition count depends on the data alone', async () => {
    expect((await XShards.from(ids(3), on)).lineage.sizes).toEqual([3]);
    expect((await XShards.from(ids(100), on)).lineage.sizes).toEqual([13, 13, 13, 13, 12, 12, 12, 12]);
  });

  test('no rows is allowed, and keeps the columns', async () => {
    const shards = await XShards.from(ids(0), on);
    expect([await shards.count(), typesOf(shards), await rowsOf(shards)]).toEqual([0, { id: 'Int32' }, []]);
  });

  const loop = {};
  loop.self = loop;
  test.each([
    [[{ a: 1 }, { a: 'x' }], /"a" mixes types.*1 and 'x'/],
    [{ a: [1, 2], b: [1] }, /"b" has 1 rows where 2/],
    [{ x: { data: new Float32Array(7), shape: [2, 4] } }, /"x" has 7 values.*\[2, 4\]/],
    [[[1, 2]], /row 0 is \[ 1, 2 \]/],
    [[{ a: new Date('nonsense') }], /invalid Date/],
    [[{ a: 2n ** 64n }], /not a 64-bit integer/],
    [[loop], /nests deeper than 32/],
    [[Object.fromEntries(range(5000).map((index) => [`c${index}`, 1]))], /more than 4096 columns/],
    ['data.csv', /expected an array of row objects/],
  ])('bad data is refused with the cause (%#)', async (data, message) => {
    await expect(XShards.from(data, on)).rejects.toThrow(message);
  });

  test('a mistyped option is named', async () => {
    await expect(XShards.from(ids(1), { partition: 2 })).rejects.toThrow(/Did you mean "partitions"/);
  });
});

describe('streams', () => {
  test('an async iterable may mix rows and batches, reuse its row, and show a type late', async () => {
    async function* produce() {
      const row = { id: 0, note: null };
      for (; row.id < 3; row.id++) yield row;
      yield tableFromArrays({ id: Int32Array.of(3, 4) });
      yield [{ id: 5, note: 'late' }];
    }
    const shards = await XShards.from(produce(), { ...on, partitions: 4 });
    expect(await rowsOf(shards)).toEqual(range(6).map((id) => ({ id, note: id === 5 ? 'late' : null })));
    expect(shards.lineage.sizes).toEqual([2, 2, 1, 1]);
  });

  test('a tf.data.Dataset gives a row for each element and leaks no tensor', async () => {
    const dataset = tf.data.array(range(5)).map((n) => ({ xs: tf.tensor2d([[n, n + 1]]), ys: { label: n } }));
    const before = tf.memory().numTensors;
    const shards = await XShards.from(dataset, on);
    expect(tf.memory().numTensors).toBe(before);
    expect(await rowsOf(shards)).toEqual(range(5).map((n) => ({ xs: Float32Array.of(n, n + 1), label: n })));
  });

  test('an endless dataset is refused', async () => {
    await expect(XShards.from(tf.data.array([1]).repeat(), on)).rejects.toThrow(/never ends/);
  });
});

test('a transform, a split and a repartition keep the order of rows', async () => {
  const factor = 2;
  const shards = await XShards.from(ids(100), on);
  const doubled = await shards.transformShard((table) => table.toArray().map((row) => ({ id: row.id * factor })));
  const [train, test] = await (await doubled.repartition(3)).randomSplit([0.8, 0.2], { seed: 1 });
  const held = await columnOf(test, 'id');
  expect(held).toHaveLength(20);
  expect(await columnOf(train, 'id')).toEqual(
    range(100)
      .map((id) => id * 2)
      .filter((id) => !held.includes(id)),
  );
});
