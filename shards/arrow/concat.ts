import type { Table } from 'apache-arrow';
import { concatData } from './concat-data.ts';
import { tableOf } from './table.ts';

/** Joins tables of one schema into a table of one chunk. */
export function concatTables(tables: readonly Table[]): Table {
  const batches = tables.flatMap((table) => table.batches);
  return tableOf(
    tables[0].schema.fields.map(({ name, type }, index) => [
      name,
      concatData(
        batches.map((batch) => batch.data.children[index]),
        type,
      ),
    ]),
    tables.reduce((sum, table) => sum + table.numRows, 0),
  );
}
