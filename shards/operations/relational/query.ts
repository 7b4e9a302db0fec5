/**
 * Helpers for running DuckDB on one partition. Where possible it gets only the key columns and returns row indices, so
 * that all other columns keep their types and bits.
 */
import type { Table } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { columnsOf, pickColumns, tableOf } from '../../arrow/table.ts';
import { withDatabase } from '../../duckdb/database.ts';

/** Users' column names never reach SQL. Keys are named by position. */
export function keyNames(count: number): string[] {
  return Array.from({ length: count }, (_, index) => `k${index}`);
}

export function keyTable(table: Table, keys: readonly string[]): Table {
  const names = keyNames(keys.length);
  return tableOf(
    pickColumns(table, keys).map(([, data], index) => [names[index], data]),
    table.numRows,
  );
}

export function queryTable(context: TaskContext, name: string, table: Table, sql: string): Promise<Table> {
  return withDatabase(context, async (database) => {
    await database.load(name, table);
    return database.query(sql);
  });
}

/** Runs a query on the table `keys`. All result columns must be UINTEGER and never null. */
export async function queryIndices(context: TaskContext, keys: Table, sql: string): Promise<Uint32Array[]> {
  return indicesOf(await queryTable(context, 'keys', keys, sql));
}

export function indicesOf(result: Table): Uint32Array[] {
  return columnsOf(result).map(([, { values, length }]) => values.subarray(0, length));
}

/** Nulls come last in both directions. */
export function orderBy(ascending: readonly boolean[]): string[] {
  return keyNames(ascending.length).map((key, index) => `${key} ${ascending[index] ? 'ASC' : 'DESC'} NULLS LAST`);
}
