import type { Table } from 'apache-arrow';
import { columnsOf, tableOf } from './table.ts';

/** Joins tables of one schema into a table of one chunk. */
export function concatTables(tables: readonly Table[]): Table {
  const batches = tables.flatMap((table) => table.batches);
  const rows = tables.reduce((sum, table) => sum + table.numRows, 0);
  return tableOf(columnsOf({ schema: tables[0].schema, batches }), rows);
}
