import { DataFrame } from 'danfojs-node';
import { Cluster, XShards } from 'shardfit';
import { afterAll, expect, test } from 'vitest';

const cluster = await Cluster.local({ executors: 2 });
afterAll(() => cluster.stop());

test('XShards.from takes a DataFrame, with its missing values', async () => {
  const frame = new DataFrame({ name: ['a', null, 'c'], size: [0.1, Number.NaN, 3], ok: [true, false, true] });
  expect(await (await XShards.from(frame, { cluster, partitions: 2 })).head()).toEqual([
    { name: 'a', size: 0.1, ok: true },
    { name: null, size: null, ok: false },
    { name: 'c', size: 3, ok: true },
  ]);
});

test('a transform takes and returns a real DataFrame', async () => {
  const shards = await XShards.from({ price: [1, 2, 3, 4], count: [10, 20, 30, 40] }, { cluster, partitions: 2 });
  const result = await shards.transformDataFrame(async (frame, least) => {
    const danfo = await import('danfojs-node');
    if (!(frame instanceof danfo.DataFrame)) throw new Error('not a DataFrame');
    const dear = frame.query(frame.price.ge(least));
    return dear.addColumn('total', dear.price.mul(dear.column('count')).values);
  }, 2);
  expect(await result.head()).toEqual([
    { price: 2, count: 20, total: 40 },
    { price: 3, count: 30, total: 90 },
    { price: 4, count: 40, total: 160 },
  ]);
});

test('values pass through a frame unchanged, also when a partition is empty or is emptied', async () => {
  const rows = [
    { zip: '007', real: 0.1, day: new Date(0), ok: true, keep: 1 },
    { zip: null, real: null, day: null, ok: null, keep: 1 },
    { zip: '1', real: 2, day: new Date(1), ok: false, keep: 0 },
  ];
  const shards = await XShards.from(rows, { cluster, partitions: 4 });
  const kept = await shards.transformDataFrame((frame) => frame.query(frame.keep.eq(1)));
  expect(await kept.head()).toEqual(rows.slice(0, 2));
  expect(kept.schema.names).toEqual(shards.schema.names);
});

test("danfo's own handling of missing values sees them", async () => {
  const shards = await XShards.from({ x: [1, null, 3], s: ['a', 'b', null] }, { cluster });
  expect(await (await shards.transformDataFrame((frame) => frame.dropNa({ axis: 1 }))).head()).toEqual([
    { x: 1, s: 'a' },
  ]);
});

test('a whole number that a frame would round is refused', async () => {
  const shards = await XShards.from({ id: [2n ** 60n + 1n] }, { cluster });
  await expect(shards.transformDataFrame((frame) => frame)).rejects.toThrow(/"id" holds 1152921504606846977/);
});
