import type { Table } from 'apache-arrow';
import { pickColumns, tableOf, withColumns } from '../../arrow/table.ts';
import { rowsWhere, takeData } from '../../arrow/take.ts';
import { numberData } from '../../arrow/tensor.ts';
import { sourceOf } from '../columns/arrow-source.ts';
import { hashBelow, hashSafeInteger } from '../hash.ts';
import { encodeClasses } from '../tabular/encode.ts';
import type { Formatted } from '../tabular/reading.ts';
import type { Label } from '../tabular/state.ts';
import type { PartitionContext } from './step.ts';

interface SampleState {
  readonly columns: readonly string[];
  readonly label: Formatted<Label>;
  /** The probability of keeping a row: one per class, or a single one for regression. */
  readonly chances: readonly number[];
}

/** Hashes each row's global index, so the sample does not depend on the partitioning. */
export function sampleByClass(
  table: Table,
  { columns, label, chances }: SampleState,
  context: PartitionContext,
): Table {
  const drawAt = (row: number): number => hashSafeInteger(0, context.firstRow + row) / 2 ** 32;
  const take = (names: readonly string[], rows: Uint32Array): Table =>
    tableOf(pickColumns(table, names).map(([name, data]) => [name, takeData(data, rows)]));
  // Encoding a row's class costs far more than hashing, so first drop the rows that no class would keep.
  const best = chances.reduce((most, chance) => Math.max(most, chance));
  const drawn = rowsWhere(table.numRows, (row) => drawAt(row) < best);
  if (label.task === 'regression') return take(columns, drawn);
  const classes = encodeClasses(sourceOf(take([label.column], drawn)), label, context.faults);
  return take(
    columns,
    drawn.filter((row, index) => drawAt(row) < chances[classes[index]]),
  );
}

/**
 * Each run of `count` rows gets every fold once, starting at a random fold. The folds are therefore balanced, even in a
 * table sorted by class, and do not depend on the partitioning.
 */
export function addFolds(
  table: Table,
  { column, count, seed }: { readonly column: string; readonly count: number; readonly seed: number },
  { firstRow }: PartitionContext,
): Table {
  const folds = new Int32Array(table.numRows).map((_, row) => {
    const position = firstRow + row;
    const runHash = hashSafeInteger(hashSafeInteger(0, seed), Math.floor(position / count));
    return (position + hashBelow(count, runHash)) % count;
  });
  return withColumns(table, [[column, numberData(folds)]]);
}
