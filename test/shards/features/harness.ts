import { XShards } from 'shardfit';
import { expect } from 'vitest';
import { useCluster } from '../harness.ts';

/** Starts the calling file's cluster, and gives the function that puts data on it. */
export function useShards() {
  const shared = useCluster();
  return Object.assign((data, partitions = 2) => XShards.from(data, { ...shared, partitions }), { options: shared });
}

/** A column's values, with each list as an array. */
export async function valuesOf(shards, column) {
  const table = await (await shards).collect();
  return [...table.getChild(column)].map((value) => (value?.toArray ? [...value] : value));
}

export const closeTo = (values) => values.map((value) => expect.closeTo(value, 5));
