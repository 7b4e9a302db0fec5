import { existsSync, readdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, test, vi } from 'vitest';
import { tableOf, withColumns } from '../../shards/arrow/table.ts';
import { numberData } from '../../shards/arrow/tensor.ts';
import { PartitionStore } from '../../shards/core/store.ts';
import { Cluster, XShards } from '../../src/index.ts';
import { PATIENTLY } from '../cluster/harness.ts';
import { columnOf, ids, range, storeUsage, useCluster } from './harness.ts';

const BUDGET = 2 ** 20;
const on = useCluster({ memory: BUDGET });
const held = async () => (await storeUsage(on.cluster)).reduce((sum, { partitions }) => sum + partitions, 0);
const bulky = (partition) => ({ id: new Float64Array(2 ** 15).map((_, row) => partition * 2 ** 15 + row) });

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');
const untilHeld = (count) =>
  vi.waitFor(async () => {
    collectGarbage();
    expect(await held()).toBe(count);
  }, PATIENTLY);

describe('the store', () => {
  const kilobyte = (fill) => numberData(new Uint8Array(1000).fill(fill));

  test('spills the least recently used, but nothing that is pinned', () => {
    const store = new PartitionStore(3000);
    for (const key of ['a', 'b', 'c']) store.put(key, tableOf([['x', kilobyte(key.charCodeAt(0))]]));
    store.pin('a');
    store.get('c');
    store.get('b');
    store.reserve(1000);
    expect(['a', 'b', 'c'].map((key) => store.isResident(key))).toEqual([true, true, false]);
    expect(store.get('c').get(999).x).toBe(99);
  });

  test('counts a column that two partitions share once', () => {
    const store = new PartitionStore(1e6);
    store.put('child', withColumns(store.put('parent', tableOf([['x', kilobyte(1)]])), [['y', kilobyte(2)]]));
    expect(store.residentBytes).toBe(2000);
    store.delete('parent');
    expect(store.residentBytes).toBe(2000);
    store.delete('child');
    expect(store.residentBytes).toBe(0);
  });
});

test('data four times the budget is sorted within it', async () => {
  const shards = await XShards.generate(bulky, { ...on, partitions: 32 });
  let next = 2 ** 20;
  for await (const batch of await shards.sortValues('id', { ascending: false })) {
    expect(
      batch
        .getChild('id')
        .toArray()
        .every((id) => id === --next),
    ).toBe(true);
  }
  expect(next).toBe(0);
  for (const { residentBytes } of await storeUsage(on.cluster)) expect(residentBytes).toBeLessThanOrEqual(BUDGET);
});

test('shards that nothing refers to are freed, with the steps in between', async () => {
  const derive = async () => (await XShards.from(ids(30), { ...on, partitions: 3 })).dropDuplicates();
  const kept = [await derive()];
  await untilHeld(3);
  expect(await columnOf(kept.pop(), 'id')).toEqual(range(30));
  await untilHeld(0);
});

test('uncached shards are computed again for each use, until they are cached', async () => {
  await untilHeld(0);
  const source = await XShards.from(ids(30), { ...on, partitions: 3 });
  const shards = await source.sample(0.5);
  const sampled = await columnOf(shards, 'id');
  await Promise.all([source.uncache(), shards.uncache()]);
  expect(await held()).toBe(0);
  expect(await Promise.all([columnOf(shards, 'id'), columnOf(shards, 'id')])).toEqual([sampled, sampled]);
  expect(await held()).toBe(0);
  await shards.cache();
  expect([await held(), await shards.count()]).toEqual([3, 15]);
});

test('shards that a rebuild needs by several paths are computed once', async () => {
  const source = await XShards.generate(() => [{ a: Math.random() }], { ...on, partitions: 1 });
  const [left, right] = [await source.select('a'), await source.rename({ a: 'b' })];
  const pair = await left.zip(right);
  await Promise.all([source, left, right, pair].map((shards) => shards.uncache()));
  const [{ a, b }] = await pair.head();
  expect(a).toBe(b);
});

test('a failed operation leaves nothing behind', async () => {
  await untilHeld(0);
  const failing = XShards.generate((partition) => (partition < 7 ? [{ partition }] : null), on);
  await expect(failing).rejects.toThrow(/got null/);
  expect(await held()).toBe(0);
});

test('spill files go when their executor stops, and those of a killed one when its successor starts', async () => {
  const cluster = await Cluster.local({ executors: 1, memory: BUDGET });
  const spillFolder = () => {
    const { pid } = cluster.executors[0];
    return join(
      tmpdir(),
      readdirSync(tmpdir()).find((name) => new RegExp(`^shardfit-scratch-.*-${pid}-`).test(name)),
    );
  };
  const shards = await XShards.generate(bulky, { cluster });
  const first = spillFolder();
  expect(readdirSync(first).length).toBeGreaterThanOrEqual(4);
  process.kill(cluster.executors[0].pid, 'SIGKILL');
  await shards.describe();
  const second = spillFolder();
  expect([existsSync(first), existsSync(second)]).toEqual([false, true]);
  await cluster.stop();
  await vi.waitFor(() => expect(existsSync(second)).toBe(false), PATIENTLY);
});
