import type { Data, Table } from 'apache-arrow';
import { withColumns } from '../../arrow/table.ts';
import { numberData, tensorData } from '../../arrow/tensor.ts';
import { checkColumnMemory } from '../../core/memory-limit.ts';
import { sourceOf } from '../columns/arrow-source.ts';
import { densify, encodeBins, encodeClasses, encodeFeatures, encodeIds } from '../tabular/encode.ts';
import { featureLayoutOf } from '../tabular/layout.ts';
import { labelOf } from '../tabular/reading.ts';
import type { TabularState } from '../tabular/state.ts';
import { encodeText } from '../tabular/text.ts';
import { checkedLength, type PartitionContext } from './step.ts';

export function encodeTabular(
  table: Table,
  state: TabularState & { readonly outputCol: string; readonly binsCol: string },
  { faults }: PartitionContext,
): Table {
  const { outputCol, binsCol } = state;
  const source = sourceOf(table);
  const label = labelOf(state);
  const layout = featureLayoutOf(state);
  const columns = layout.embedded.map((feature): [string, Data] => [
    feature.column,
    numberData(encodeIds(source, feature, faults)),
  ]);
  for (const feature of layout.texts) {
    columns.push([feature.column, tensorData(encodeText(source, feature), feature.length)]);
  }
  if (label.task === 'classification' && table.getChild(label.column)) {
    columns.push([label.column, numberData(encodeClasses(source, label, faults))]);
  }
  if (layout.width === 0) return withColumns(table, columns);

  checkColumnMemory(outputCol, table.numRows, layout.width, Float32Array.BYTES_PER_ELEMENT);
  const vectors = new Float32Array(checkedLength(table.numRows, layout.width, outputCol));
  densify(vectors, layout.width, encodeFeatures(source, layout, faults));
  columns.push([outputCol, tensorData(vectors, layout.width)]);
  const { length: binned } = layout.binned;
  if (binned === 0) return withColumns(table, columns);

  const positions = new Float32Array(table.numRows * binned);
  densify(positions, binned, encodeBins(source, layout));
  return withColumns(table, [...columns, [binsCol, tensorData(positions, binned)]]);
}
