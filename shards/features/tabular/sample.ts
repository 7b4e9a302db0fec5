import { columnsOf, tableOf } from '../../arrow/table.ts';
import type { XShards } from '../../xshards.ts';
import { sourceOf } from '../columns/arrow-source.ts';
import type { ColumnSource } from '../columns/source.ts';
import { applyStep } from '../distributed.ts';
import type { Formatted } from './reading.ts';
import type { Feature, Label } from './state.ts';

/** Collects a sample that does not depend on the partitioning. `chances` is per class, or single for regression. */
export async function drawSample(
  data: XShards,
  features: readonly Feature[],
  label: Formatted<Label>,
  chances: readonly number[],
): Promise<ColumnSource> {
  const columns = [label, ...features].map(({ column }) => column);
  const sample = await applyStep(data, { name: 'sampleByClass', state: { columns, label, chances } });
  return sourceOf(tableOf(columnsOf(await sample.collect().finally(() => sample.uncache()))));
}
