/**
 * Oversized data is refused before it is allocated. Executors get a small memory limit, so a missed check is harmless.
 */
import { afterAll, expect, test, vi } from 'vitest';
import { NegativeSampler, OneHotEncoder, XShards } from '../../src/index.ts';
import { ids, range, rowsOf, useCluster } from './harness.ts';

const smallMachine = `
  import os from 'node:os';
  import { syncBuiltinESMExports } from 'node:module';
  os.totalmem = () => 32 * 2 ** 20;
  syncBuiltinESMExports();`;
vi.stubEnv('NODE_OPTIONS', `--import=data:text/javascript,${encodeURIComponent(smallMachine)}`);
afterAll(() => vi.unstubAllEnvs());
const on = useCluster({ maxFailures: 0, threads: 1, memory: 2 ** 20 });

const sameKey = (rows: number, partitions = 2) =>
  XShards.from({ ...ids(rows), key: new Int32Array(rows) }, { ...on, partitions });

test.each([
  // These rows would fit in half of the machine, but not on two executors at once.
  ['inner', '405,000'],
  ['outer', '810,000'],
] as const)('an %s merge of equal keys is refused with its sizes and the way out', async (how, rows) => {
  const shards = await sameKey(900);
  await expect(shards.merge(shards, { on: 'key', how })).rejects.toThrow(
    new RegExp(
      `the ${rows} rows .* ${rows} of them for one key, would need at least \\d+ MiB.* room for \\d MiB.*Drop the dupl`,
    ),
  );
});

test('a frequent key that matches little, and nulls, which match nothing, do not count', async () => {
  const key = (first) => range(3000).map((row) => (row === 0 ? first : row < 1500 ? null : first + 1));
  const [left, right] = await Promise.all([0, 1].map((first) => XShards.from({ key: key(first) }, on)));
  expect(await (await left.merge(right, { how: 'left' })).count()).toBe(3000);
});

test('a merge that repeats one long text is refused', async () => {
  const texts = await XShards.from([{ key: 0, text: 'x'.repeat(2 ** 20) }], on);
  await expect((await sameKey(200)).merge(texts)).rejects.toThrow(/the 100 rows .* at least 101 MiB/);
});

test('rows that would meet in one partition are refused, and fit in more', async () => {
  const shards = await XShards.generate(() => ({ key: new Float64Array(2 ** 19) }), { ...on, partitions: 6 });
  const refusal = /rows that meet in this partition would need at least 24 MiB.*more partitions/;
  await expect(shards.repartition(1)).rejects.toThrow(refusal);
  await expect(shards.partitionBy('key')).rejects.toThrow(refusal);
  expect(await (await shards.repartition(2)).count()).toBe(6 * 2 ** 19);
});

test.each([
  ['SELECT a.id, b.id AS other FROM shard a JOIN shard b USING (key); -- all pairs', 'key'],
  ['SELECT id, unnest(range($copies)) AS copy FROM shard', undefined],
  ['SELECT id, range FROM shard, range($copies)', undefined],
])('%s is refused', async (query, partitionBy) => {
  const params = partitionBy ? {} : { copies: 3000 };
  await expect((await sameKey(3000)).transformSql(query, { partitionBy, params })).rejects.toThrow(
    /transformSql: the [\d,]+ or more rows .* room for \d MiB/,
  );
});

test('a query that multiplies within bounds runs', async () => {
  const result = await (await sameKey(2)).transformSql('SELECT id, unnest(?) AS n FROM shard;', {
    params: [['a', 'b']],
  });
  expect((await rowsOf(result)).map(({ id, n }) => id + n)).toEqual(['0a', '0b', '1a', '1b']);
});

test('a one-hot column that cannot fit is refused', async () => {
  const shards = await XShards.from({ kind: range(30_000).map((row) => `k${row % 1000}`) }, { ...on, partitions: 1 });
  const encoder = await OneHotEncoder.fit(shards, { cols: ['kind'] });
  await expect(encoder.transform(shards)).rejects.toThrow(/30,000 rows of 1,00\d values .* at least 29 MiB/);
});

test('samples, windows and negatives that cannot fit are refused', async () => {
  const shards = await sameKey(40_000, 1);
  await expect(shards.sample(100, { replace: true })).rejects.toThrow(/sample: about 4,000,000 rows/);
  await expect(shards.windows({ orderBy: 'id', cols: 'key', length: 20_000 })).rejects.toThrow(
    /windows of this partition would need/,
  );
  const sampler = await NegativeSampler.fit(shards, { userCol: 'key', itemCol: 'id' });
  await expect(sampler.transform(shards, { negatives: 50 })).rejects.toThrow(/2,040,000 pairs and negatives/);
});
