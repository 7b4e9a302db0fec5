import { afterAll, beforeAll } from 'vitest';
import { recordsOf } from '../../shards/arrow/values.ts';
import type * as tasks from '../../shards/tasks.ts';
import { driverOf } from '../../src/cluster/base-cluster.ts';
import { Cluster, type XShards } from '../../src/index.ts';

/** One cluster for the calling file. The result serves as the options of `XShards.from`. */
export function useCluster(options = {}) {
  const shared = {} as { cluster: Cluster };
  beforeAll(async () => {
    shared.cluster = await Cluster.local({ executors: 2, ...options });
  });
  afterAll(() => shared.cluster.stop());
  return shared;
}

export const rowsOf = async (shards: XShards) => recordsOf(await shards.collect());
export const columnOf = async (shards: XShards, name: string) => (await rowsOf(shards)).map((row) => row[name]);
export const range = (length: number) => Array.from({ length }, (_, index) => index);
export const ids = (length: number) => ({ id: Int32Array.from(range(length)) });

export async function storeUsage(cluster: Cluster) {
  const driver = await driverOf(cluster);
  const members = driver.members.map(({ id }) => id);
  return driver.tasks<typeof tasks>('shards').callAll(members, 'storeUsage', () => undefined);
}
