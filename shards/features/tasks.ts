import type { TaskContext } from '../../src/cluster/contract.ts';
import type { BuildJob, PartitionRef } from '../core/contract.ts';
import { withPartition } from '../core/partition.ts';
import { buildChecked, type CheckedPartition } from './checked-partition.ts';
import { type CountedFault, ValueFaults } from './faults.ts';
import { type Statistic, takeStatistic } from './statistics/table.ts';
import { type FeatureStep, runStep } from './steps/table.ts';

export function summarise(
  { ref, statistics }: { ref: PartitionRef; statistics: readonly Statistic[] },
  context: TaskContext,
): Promise<{ results: unknown[]; faults: CountedFault[] }> {
  return withPartition(ref, context, (table) => {
    const faults = new ValueFaults();
    const results = statistics.map((statistic) => takeStatistic(table, statistic, faults));
    return { results, faults: faults.list };
  });
}

export function apply(
  { job, step, firstRow }: { job: BuildJob; step: FeatureStep; firstRow: number },
  context: TaskContext,
): Promise<CheckedPartition> {
  return buildChecked(job, context, (table, faults) => runStep(table, step, { faults, firstRow }));
}
