import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Cluster, SharedValue, XShards } from '../../src/index.ts';
import { PATIENTLY } from '../cluster/harness.ts';
import { columnOf, ids, range, rowsOf, storeUsage, useCluster } from './harness.ts';

const on = useCluster({ maxFailures: 100 });
const kill = (rank) => process.kill(on.cluster.executors[rank].pid, 'SIGKILL');

/** Every kind of lineage in one chain. */
async function pipeline() {
  const offset = new SharedValue(0.1);
  const streamed = await XShards.from(
    range(300)
      .map((id) => ({ id }))
      .values(),
    { ...on, partitions: 3 },
  );
  const generated = await XShards.generate((partition) => [{ id: 300 + partition }], { ...on, partitions: 2 });
  const keyed = await (await streamed.union(generated)).withColumn('key', (row) => (row.id % 7) + offset.value);
  const [part] = await keyed.randomSplit([0.7, 0.3], { seed: 1, stratifyBy: 'key' });
  const means = await part.groupBy('key', { mean: { mean: 'id' } });
  const joined = await (await part.repartition(3)).merge(means, { how: 'outer' });
  return joined.sortValues('mean');
}

test('lost partitions come back with the same rows in the same order, whenever the loss strikes', async () => {
  const { driver } = (await XShards.from(ids(1), on)).lineage;
  const start = driver.traffic.sent;
  const shards = await pipeline();
  const sentByPipeline = driver.traffic.sent - start;
  const expected = await rowsOf(shards);

  kill(0);
  kill(1);
  expect(await rowsOf(shards)).toEqual(expected);

  // The bytes that the driver has sent tell how far the pipeline is, on a machine of any speed.
  for (const [rank, progress] of [0.45, 0.85].entries()) {
    const due = driver.traffic.sent + sentByPipeline * progress;
    const victim = on.cluster.executors[rank].id;
    const running = pipeline();
    await vi.waitUntil(() => driver.traffic.sent >= due, { ...PATIENTLY, interval: 1 });
    kill(rank);
    expect(await rowsOf(await running)).toEqual(expected);
    await vi.waitUntil(() => !driver.isAlive(victim), PATIENTLY);
  }
});

test('a transform that kills its executor once is run again, and one that throws is not', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'shardfit-once-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const failOnce = async (table, marker, fatal) => {
    const { mkdirSync } = await import('node:fs');
    if (table.get(0).id !== 2 || !mkdirSync(marker, { recursive: true })) return table;
    if (fatal) process.kill(process.pid, 'SIGKILL');
    throw new Error('first try');
  };
  const shards = await XShards.from(ids(4), { ...on, partitions: 4 });
  expect(await columnOf(await shards.transformShard(failOnce, join(folder, 'a'), true), 'id')).toEqual(range(4));
  await expect(shards.transformShard(failOnce, join(folder, 'b'), false)).rejects.toThrow('first try');
});

test('a rebuild that gives other rows is an error', async () => {
  const original = on.cluster.executors[0].pid;
  const shards = await (await XShards.from(ids(4), on)).filter(() => process.pid === original);
  kill(0);
  await expect(shards.collect()).rejects.toThrow(/Partition 0 had 4 rows, but has 0 now/);
});

test('partitions move between executors, and a leaving one hands them over, without being computed again', async () => {
  const cluster = await Cluster.local({ executors: 2, minExecutors: 1 });
  onTestFinished(() => cluster.stop());
  const [first, second] = cluster.executors;
  const shards = await XShards.generate(() => [{ pid: process.pid }], { cluster, partitions: 3 });
  const makers = [first.pid, second.pid, first.pid];

  await shards.lineage.place([second.id, first.id]);
  expect(await shards.lineage.map(async ({ holder }) => holder)).toEqual([second.id, first.id, second.id]);
  expect((await storeUsage(cluster)).map(({ partitions }) => partitions)).toEqual([1, 2]);

  process.kill(second.pid, 'SIGTERM');
  await vi.waitUntil(() => !shards.lineage.driver.isAlive(second.id), PATIENTLY);
  expect(await columnOf(shards, 'pid')).toEqual(makers);
});
