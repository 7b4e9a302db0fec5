import type { TaskContext } from '../../src/cluster/contract.ts';
import { tableOf } from '../arrow/table.ts';
import { tensorData } from '../arrow/tensor.ts';
import type { BuildJob, PartitionRef } from '../core/contract.ts';
import { withPartition } from '../core/partition.ts';
import { buildChecked, type CheckedPartition } from '../features/checked-partition.ts';
import { categoriesOf } from '../features/columns/categories.ts';
import { columnOf } from '../features/columns/numbers.ts';
import { fieldIndex, STEPS_FIELD } from '../features/images/column.ts';
import { type PartitionCensus, takeCensus } from './census.ts';
import { RECORD_COLUMN } from './layout.ts';
import { packRecords } from './pack.ts';
import type { FeedSpec } from './spec.ts';

export async function pack(
  { job, spec }: { job: BuildJob; spec: FeedSpec },
  context: TaskContext,
): Promise<CheckedPartition & { census: PartitionCensus }> {
  let census: PartitionCensus | undefined;
  const built = await buildChecked(job, context, (table, faults) => {
    const records = packRecords(table, spec, faults);
    census = takeCensus(records, spec);
    return tableOf([[RECORD_COLUMN, tensorData(records, spec.layout.words)]]);
  });
  return { ...built, census: census as PartitionCensus };
}

/** The distinct values of the `steps` field in a column of prepared images. */
export function imageSteps(
  { ref, column }: { ref: PartitionRef; column: string },
  context: TaskContext,
): Promise<readonly string[]> {
  return withPartition(ref, context, (table) => {
    const data = columnOf(table, column);
    return categoriesOf(data.children[fieldIndex(data.type, STEPS_FIELD)]).keys;
  });
}
