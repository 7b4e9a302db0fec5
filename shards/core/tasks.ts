/** The tasks that manage an executor's store. */
import type { TaskContext } from '../../src/cluster/contract.ts';
import { conformTable } from '../arrow/cast.ts';
import { decodeTable } from '../arrow/ipc.ts';
import { tableBytes } from '../arrow/table.ts';
import type { PartitionRef } from './contract.ts';
import { withPartition } from './partition.ts';
import { partitionsOn } from './store.ts';

export { fetchPartition } from './partition.ts';

export async function copyPartition(ref: PartitionRef, context: TaskContext): Promise<void> {
  partitionsOn(context).put(ref.key, await withPartition(ref, context, (table) => table));
}

export function dropPartitions(keys: readonly string[], context: TaskContext): void {
  for (const key of keys) partitionsOn(context).delete(key);
}

export function lostPartitions(_: undefined, context: TaskContext): string[] {
  return partitionsOn(context).lostKeys();
}

/** Returns the partition's new size in bytes. */
export function conformPartition({ key, schema }: { key: string; schema: Uint8Array }, context: TaskContext): number {
  const store = partitionsOn(context);
  return tableBytes(store.put(key, conformTable(store.get(key), decodeTable(schema).schema)));
}

export function storeUsage(_: undefined, context: TaskContext): { partitions: number; residentBytes: number } {
  const { size, residentBytes } = partitionsOn(context);
  return { partitions: size, residentBytes };
}
