import { inspect } from 'node:util';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { permutation } from '../../shards/core/random.ts';
import { Cluster, ExecutorError, XShards } from '../../src/index.ts';
import { columnOf, ids, range, rowsOf, useCluster } from './harness.ts';

const on = useCluster();
const numbered = (rows, partitions?) => XShards.from(ids(rows), { ...on, partitions });

describe('transformShard', () => {
  test('partitions that infer different types end with one schema', async () => {
    const shards = await (await numbered(3, 5)).transformShard((table) => {
      const { id } = table.get(0);
      return [{ v: Int32Array.of(1) }, { v: [0.5], extra: ['x'] }, { v: [null] }][id];
    });
    expect(await rowsOf(shards)).toEqual([
      { v: 1, extra: null },
      { v: 0.5, extra: 'x' },
      { v: null, extra: null },
    ]);
  });

  test('types that cannot be reconciled name the column', async () => {
    const mixed = (await numbered(2, 2)).transformShard((table) => [{ v: table.get(0).id || 'none' }]);
    await expect(mixed).rejects.toThrow(/"v" is Utf8 in some rows and Float64 in others/);
  });

  test('emptying some or all partitions keeps the columns', async () => {
    const keep = (table, least) => table.toArray().filter((row) => row.id >= least);
    const shards = await numbered(10, 2);
    expect((await shards.transformShard(keep, 7)).partitionSizes).toEqual([0, 3]);
    const none = await shards.transformShard(keep, 10);
    expect([await none.count(), none.schema.names]).toEqual([0, ['id']]);
  });

  test('dates survive spreading a row, and other numbers do not turn into dates', async () => {
    const rows = [{ at: new Date(5e11), year: new Date(5e11) }];
    const shards = await (await XShards.from(rows, on)).transformShard((table) =>
      table.toArray().map((row) => ({ ...row, year: new Date(row.year).getUTCFullYear() })),
    );
    expect(await rowsOf(shards)).toEqual([{ at: rows[0].at, year: 1985 }]);
  });

  test('writing into the table does not change the source', async () => {
    const shards = await numbered(3);
    await shards.transformShard((table) => ({ id: table.getChild('id').toArray().fill(9) }));
    expect(await columnOf(shards, 'id')).toEqual([0, 1, 2]);
  });

  test('an error has the partition, the executor and the original stack', async () => {
    const error = await (await numbered(4, 4))
      .transformShard(function explode(table) {
        if (table.get(0).id === 3) throw new RangeError('no threes');
        return table;
      })
      .catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ExecutorError);
    expect([error.partition, error.executor.id]).toEqual([3, on.cluster.executors[1].id]);
    expect(error.stack).toMatch(/RangeError: no threes\s+at explode/);
  });
});

test('generate makes each partition on an executor', async () => {
  const shards = await XShards.generate((partition, of) => [{ partition, of, pid: process.pid }], {
    ...on,
    partitions: 3,
  });
  const pids = on.cluster.executors.map(({ pid }) => pid);
  expect(await rowsOf(shards)).toEqual(range(3).map((partition) => ({ partition, of: 3, pid: pids[partition % 2] })));
});

describe('random parts', () => {
  test('the shuffle behind them is a permutation', () => {
    fc.assert(
      fc.property(fc.maxSafeInteger(), fc.integer({ min: 1, max: 300 }), (seed, size) => {
        expect(
          range(size)
            .map(permutation(seed, size))
            .sort((a, b) => a - b),
        ).toEqual(range(size));
      }),
      { seed: 1 },
    );
  });

  test('a split is exact, disjoint, spread out, and the same at any partitioning', async () => {
    const split = async (partitions, seed) =>
      Promise.all(
        (await (await numbered(1000, partitions)).randomSplit([7, 2, 1], { seed })).map((part) => columnOf(part, 'id')),
      );
    const parts = await split(1, 1);
    expect(parts.map((part) => part.length)).toEqual([700, 200, 100]);
    expect(parts.flat().sort((a, b) => a - b)).toEqual(range(1000));
    expect(new Set(parts[2].map((id) => Math.floor(id / 100))).size).toBe(10);
    expect(await split(7, 1)).toEqual(parts);
    expect(await split(1, 2)).not.toEqual(parts);
  });

  test('a stratified split divides each class, and single rows, in proportion', async () => {
    const rows = range(400).map((id) => ({ id, label: id < 10 ? 'rare' : id < 300 ? null : `only ${id}` }));
    const held = async (partitions) => {
      const shards = await XShards.from(rows, { ...on, partitions });
      return rowsOf((await shards.randomSplit([0.8, 0.2], { seed: 3, stratifyBy: 'label' }))[1]);
    };
    const part = await held(1);
    expect([2, 58, 80]).toEqual([
      ...['rare', null].map((label) => part.filter((row) => row.label === label).length),
      part.length,
    ]);
    expect(await held(6)).toEqual(part);
  });

  test('a sample does not repeat its pattern in each partition', async () => {
    const picked = await columnOf(await (await numbered(200, 2)).sample(0.25, { seed: 1 }), 'id');
    expect(picked).toHaveLength(50);
    expect(picked.filter((id) => id < 100)).not.toEqual(picked.filter((id) => id >= 100).map((id) => id - 100));
  });

  test('a sample with replacement draws rows as often as asked, at any partitioning', async () => {
    const draw = async (partitions) =>
      columnOf(await (await numbered(5000, partitions)).sample(2, { seed: 1, replace: true }), 'id');
    const drawn = await draw(1);
    expect(drawn.length / 5000).toBeCloseTo(2, 1);
    expect(new Set(drawn).size / 5000).toBeCloseTo(1 - Math.exp(-2), 1);
    expect(await draw(3)).toEqual(drawn);
  });
});

test('batches run across partitions, and iterating gives the partitions that have rows', async () => {
  const shards = await (await numbered(12, 4)).filter((row) => row.id > 2);
  const seen = async (batches) => {
    const lists = [];
    for await (const batch of batches) lists.push([...batch.getChild('id')].join(' '));
    return lists;
  };
  expect(await seen(shards.batches(4))).toEqual(['3 4 5 6', '7 8 9 10', '11']);
  expect(await seen(shards)).toEqual(['3 4 5', '6 7 8', '9 10 11']);
});

test('a sort spreads one frequent key over the partitions', async () => {
  const shards = await (await numbered(8000, 4)).withColumn('key', (row) => Number(row.id % 100 === 0));
  for (const size of (await shards.sortValues('key')).partitionSizes) expect(Math.abs(size - 2000)).toBeLessThan(200);
});

test('rows do not pass through the driver in a shuffle', async () => {
  const shards = await XShards.generate(() => ({ key: new Float64Array(50_000).map((_, row) => row % 977) }), {
    ...on,
    partitions: 4,
  });
  const { driver, bytes } = shards.lineage;
  const total = () => driver.traffic.sent + driver.traffic.received;
  const before = total();
  await shards.sortValues('key');
  expect(total() - before).toBeLessThan(bytes / 20);
});

test('keys of different names and number types join, and odd column names stay names', async () => {
  const left = await XShards.from({ 'a"; --': Int32Array.of(1, 2), A: ['x', 'y'], a: ['p', 'q'] }, on);
  const right = await XShards.from({ rowid: [2, 2.5], A: [true, false] }, { ...on, partitions: 2 });
  expect(await rowsOf(await left.merge(right, { on: 'a"; --', rightOn: 'rowid', how: 'outer' }))).toEqual([
    { 'a"; --': 1, A: 'x', a: 'p', A_right: null },
    { 'a"; --': 2, A: 'y', a: 'q', A_right: true },
    { 'a"; --': 2.5, A: null, a: null, A_right: false },
  ]);
});

test('dropNullColumns drops columns, and fillNulls keeps a type that holds the value', async () => {
  const shards = await XShards.from({ id: Int32Array.of(1, 2), x: Float32Array.of(1, Number.NaN), s: ['a', null] }, on);
  expect((await shards.dropNullColumns()).schema.names).toEqual(['id']);
  const filled = await shards.fillNulls({ id: 0, x: 0.5 });
  expect(filled.schema.fields.map(({ type }) => String(type))).toEqual(['Int32', 'Float32', 'Utf8']);
});

test('shards print as a table', async () => {
  const rows = range(1200).map((id) => ({ price: id + 0.5, note: id === 1 ? null : 'a\nb', day: new Date(0) }));
  expect(inspect(await XShards.from(rows, on)).split('\n')).toEqual([
    'XShards: 1,200 rows, 3 columns, 8 partitions',
    '  price  note  day',
    'Float64  Utf8  Timestamp<MILLISECOND>',
    '    0.5  a\\nb  1970-01-01',
    '    1.5  null  1970-01-01',
    '    2.5  a\\nb  1970-01-01',
    '    3.5  a\\nb  1970-01-01',
    '    4.5  a\\nb  1970-01-01',
    '… 1,195 more rows',
  ]);
});

test.each([
  [(s) => s.select('prise'), /no column "prise". Did you mean "price"\? The columns are "price", "cut"/],
  [(s) => s.filter((row) => row.prise > 1), /filter: there is no column "prise"/],
  [async (s) => (await s.withColumn('n', () => 1n)).filter((row) => row.n / 2), /\("n"\) are BigInts.*Number\(\)/],
  [(s) => s.filter('price > 1'), /filter: expected a function/],
  [(s) => s.transformShard(() => {}), /result of the function given to transformShard.*got undefined/],
  [(s) => s.rename({ price: 'cut' }), /two columns would be named "cut"/],
  [(s) => s.drop('price', 'cut'), /no columns/],
  [(s) => s.repartition(0), /"partitions" must be a whole number, at least 1/],
  [(s) => s.randomSplit([0, 0]), /above 0/],
  [(s) => s.sample(20), /"fraction" must be a number, at least 0 and at most 1/],
  [(s) => s.groupBy('cut', { x: { meen: 'price' } }), /Did you mean "mean"/],
  [(s) => s.groupBy('price', { x: { sum: 'cut' } }), /sum needs numbers, but column "cut" is Utf8/],
  [(s) => s.merge(s, { on: 'price', rightOn: 'cut' }), /"price" is Float64 on the left and Utf8 on the right/],
  [(s) => s.merge(s.select('cut')), /await it first/],
  [(s) => s.zip(s), /both sides have a column "price"/],
  [async (s) => s.union(await s.select('cut')), /only one side has "price"/],
  [(s) => s.fillNulls({ price: 'none' }), /"price" is Float64, and cannot be filled with 'none'/],
  [(s) => s.describe('cut'), /"cut" is Utf8, not a number/],
  [(s) => s.transformDataFrame((frame) => frame), /npm install danfojs-node/],
  [(s) => s.withColumn('blob', () => Buffer.alloc(65 * 2 ** 20)), /limit of 64 MiB a row at column "blob"/],
])('misuse is refused with the cause: %s', async (misuse, message) => {
  await expect(misuse(await XShards.from([{ price: 1, cut: 'Fair' }], on))).rejects.toThrow(message);
});

test('float aggregates have the same bits each time, on an executor with several threads', async () => {
  const cluster = await Cluster.local({ executors: 1, threads: 4 });
  onTestFinished(() => cluster.stop());
  const x = new Float64Array(500_000).map((_, row) => Math.exp(20 * Math.sin(row)));
  const shards = await XShards.from(
    { x, key: new Uint8Array(x.length).map((_, row) => row % 5) },
    { cluster, partitions: 1 },
  );
  const inRowOrder = [0, 0, 0, 0, 0];
  for (const [row, value] of x.entries()) inRowOrder[row % 5] += value;
  expect(await columnOf(await shards.groupBy('key', { total: { sum: 'x' } }), 'total')).toEqual(inRowOrder);
});

test('a variance is accurate far from zero, and NaN with an infinity', async () => {
  const x = [1e9 + 1, 1e9 + 2, 1e9 + 3, 1, Number.POSITIVE_INFINITY];
  const shards = await XShards.from({ x, key: [0, 0, 0, 1, 1] }, { ...on, partitions: 3 });
  expect(await columnOf(await shards.groupBy('key', { v: { variance: 'x' } }), 'v')).toEqual([1, Number.NaN]);
  expect(await rowsOf(await shards.groupBy([]))).toEqual([{ count: 5 }]);
});
