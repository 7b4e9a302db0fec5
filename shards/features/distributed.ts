import type { BuildJob, TaskCall } from '../core/contract.ts';
import type { Lineage } from '../core/lineage.ts';
import { offsetsOf } from '../core/partitioning.ts';
import { XShards } from '../xshards.ts';
import type { CheckedPartition } from './checked-partition.ts';
import { type CountedFault, throwFaults } from './faults.ts';
import { STATISTICS, type Statistic, type StatisticName, type StatisticOf } from './statistics/table.ts';
import type { FeatureStep } from './steps/table.ts';
import type * as tasks from './tasks.ts';

/** Derives new partitions. If any has invalid values, rejects with one error that totals them all. */
export async function deriveChecked(parent: Lineage, build: TaskCall<BuildJob, CheckedPartition>): Promise<Lineage> {
  const faults: (readonly CountedFault[])[] = [];
  const derived = await parent.derive(async (job, id, options) => {
    const built = await build(job, id, options);
    faults[job.partition] = built.faults;
    return built.info;
  });
  const found = faults.flat();
  if (found.length > 0) await derived.release();
  throwFaults(found);
  return derived;
}

export async function applyStep(data: XShards, step: FeatureStep): Promise<XShards> {
  return XShards.wrap(await deriveChecked(data.lineage, stepCall(data.lineage, step)));
}

/** The lineage keeps this closure for rebuilds. If it captured the XShards, they could never be garbage collected. */
function stepCall({ driver, sizes }: Lineage, step: FeatureStep): TaskCall<BuildJob, CheckedPartition> {
  const caller = driver.tasks<typeof tasks>('features');
  const firstRows = offsetsOf(sizes);
  return (job, id, options) => caller.call(id, 'apply', { job, step, firstRow: firstRows[job.partition] }, options);
}

/** Computes all the statistics in one pass over each partition, and merges the partitions' results. */
export async function summarise<Name extends StatisticName>(
  data: XShards,
  statistics: readonly Statistic<Name>[],
): Promise<StatisticOf<Name>[]> {
  if (statistics.length === 0) return [];
  const caller = data.lineage.driver.tasks<typeof tasks>('features');
  const parts = await data.lineage.map((ref, id, options) =>
    caller.call(id, 'summarise', { ref, statistics: statistics as readonly Statistic[] }, options),
  );
  throwFaults(parts.flatMap(({ faults }) => faults));
  return statistics.map(({ name, column }, index) =>
    STATISTICS[name].merge(
      parts.map(({ results }) => results[index] as StatisticOf<Name>),
      column,
    ),
  );
}

/** The same statistic of each of the columns. */
export function summariseEach<Name extends 'counts' | 'moments'>(
  data: XShards,
  name: Name,
  columns: readonly string[],
): Promise<StatisticOf<Name>[]> {
  const statistics = columns.map((column) => ({ name, column }) as Statistic<Name>);
  return summarise(data, statistics);
}
