import type { Table } from 'apache-arrow';
import type { TaskContext } from '../../src/cluster/contract.ts';
import type { BuildJob, PartitionInfo } from '../core/contract.ts';
import { buildPartition } from '../core/partition.ts';
import { type CountedFault, ValueFaults } from './faults.ts';

export interface CheckedPartition {
  readonly info: PartitionInfo;
  readonly faults: readonly CountedFault[];
}

/** Builds a partition and also returns the invalid values found in it, which the driver totals over partitions. */
export async function buildChecked(
  job: BuildJob,
  context: TaskContext,
  build: (table: Table, faults: ValueFaults) => Table,
): Promise<CheckedPartition> {
  const faults = new ValueFaults();
  const info = await buildPartition(job, context, ([table]) => build(table, faults));
  return { info, faults: faults.list };
}
