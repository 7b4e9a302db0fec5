/**
 * The bridge between Arrow and DuckDB, which parses files and does the relational work on each executor.
 * Values cross as raw vectors, exactly and with their nulls. DuckDB itself is loaded on first use.
 */
import type { RecordBatch, Schema, Table } from 'apache-arrow';

/** The part of a task's context that the database needs. The first use in a process fixes threads and memory. */
export interface DatabaseContext {
  readonly self: { readonly threads: number; readonly memoryBytes: number };
  readonly signal?: AbortSignal;
}

/** One connection, for one statement at a time. Its temporary tables end with it. */
export interface Database {
  /** The whole result, as one record batch. */
  query(sql: string): Promise<Table>;
  /** The result in batches of at least `rows` rows, but for the last. An empty result is one empty batch. */
  stream(sql: string, rows: number): AsyncGenerator<RecordBatch>;
  /** A small result as plain objects. */
  rows<Row>(sql: string): Promise<Row[]>;
  run(sql: string): Promise<void>;
  /**
   * Makes the temporary table `name`, whose `rowid` is the row's place. DuckDB ignores the case of column names and
   * refuses an empty one, so pass `columnNames` when the names are a user's.
   */
  load(name: string, table: Table, columnNames?: readonly string[]): Promise<void>;
  /** Adds rows to a table that `load` made from the same schema. */
  append(name: string, table: Table): Promise<void>;
  /** The schema that `query` would give, without running it. */
  schemaOf(sql: string): Promise<Schema>;
}

export async function withDatabase<Result>(
  context: DatabaseContext,
  work: (database: Database) => Promise<Result>,
): Promise<Result> {
  const { withConnection } = await import('./connection.ts');
  return withConnection(context, work);
}
