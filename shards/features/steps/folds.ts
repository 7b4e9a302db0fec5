import type { Table } from 'apache-arrow';
import { withColumns } from '../../arrow/table.ts';
import { numberData } from '../../arrow/tensor.ts';
import { hashBelow, hashWhole } from '../hash.ts';
import type { PartitionContext } from './step.ts';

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
    const place = firstRow + row;
    return (place + hashBelow(count, hashWhole(hashWhole(0, seed), Math.floor(place / count)))) % count;
  });
  return withColumns(table, [[column, numberData(folds)]]);
}
