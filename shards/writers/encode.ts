/** The executor's side of writing: a partition becomes the bytes of a whole file. */
import { readFile, rm } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { type Table, tableToIPC } from 'apache-arrow';
import type { TaskContext } from '../../src/cluster/contract.ts';
import type { PartitionRef, TaskCall } from '../core/contract.ts';
import type { Lineage } from '../core/lineage.ts';
import { reporter } from '../core/remote.ts';
import { scratchPath } from '../core/scratch.ts';
import { type Database, withDatabase } from '../duckdb/database.ts';
import { type CsvSettings, copyAsCsv } from './csv.ts';
import { copyAsParquet } from './parquet.ts';
import { parquetSchemaOf, portableTable } from './portable.ts';

export type OutputFormat =
  | { readonly format: 'arrow' }
  | { readonly format: 'parquet'; readonly withNullLists: readonly string[] }
  | ({ readonly format: 'csv'; readonly gzip: boolean } & CsvSettings);

function throughDatabase(
  table: Table,
  context: TaskContext,
  copy: (database: Database, path: string) => Promise<void>,
): Promise<Uint8Array> {
  const path = scratchPath();
  return withDatabase(context, async (database) => {
    const names = table.schema.fields.map((_, index) => `c${index}`);
    await database.load('rows', table, names);
    await copy(database, path);
    return readFile(path);
  }).finally(() => rm(path, { force: true }));
}

export async function encodeAs(stored: Table, encoding: OutputFormat, context: TaskContext): Promise<Uint8Array> {
  const table = portableTable(stored, encoding.format === 'parquet' ? encoding.withNullLists : []);
  if (encoding.format === 'csv') {
    const text = await throughDatabase(table, context, (database, path) => copyAsCsv(database, table, path, encoding));
    return encoding.gzip ? promisify(gzip)(text) : text;
  }
  if (encoding.format === 'arrow') return tableToIPC(table, 'file');
  const schema = parquetSchemaOf(table.schema);
  return throughDatabase(table, context, (database, path) => copyAsParquet(database, 'rows', schema, path));
}

export const encodePartition = reporter('encodePartition', (table, encoding: OutputFormat, { context }) =>
  encodeAs(table, encoding, context),
);

/** Like `Lineage.map`, but yields the results, so that the driver holds only one for each executor at a time. */
export async function* streamResults<Answer>(
  lineage: Lineage,
  call: TaskCall<PartitionRef, Answer>,
): AsyncGenerator<Answer> {
  const release = lineage.retain();
  try {
    const waiting = [...lineage.sizes.keys()];
    while (waiting.length > 0) yield* await lineage.map(call, waiting.splice(0, lineage.driver.members.length || 1));
  } finally {
    await release();
  }
}
