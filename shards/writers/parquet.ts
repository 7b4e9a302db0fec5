import type { Schema } from 'apache-arrow';
import { namesOf } from '../core/columns.ts';
import type { Database } from '../duckdb/database.ts';
import { identifier, literal } from '../duckdb/sql.ts';
import { schemaMessage } from '../readers/arrow/messages.ts';

export function checkParquetNames(schema: Schema): void {
  const seen = new Map<string, string>();
  for (const name of namesOf(schema)) {
    const other = seen.get(name.toLowerCase());
    if (other)
      throw new Error(
        `writeParquet: the names "${other}" and "${name}" differ only in case. Change one with \`rename\`.`,
      );
    seen.set(name.toLowerCase(), name);
  }
}

/**
 * `source` has the columns of `schema` in order, under any names. The schema is stored in the file's metadata, from
 * which Arrow's readers restore the types.
 */
export function copyAsParquet(database: Database, source: string, schema: Schema, path: string): Promise<void> {
  const columns = namesOf(schema).map((name, index) => `#${index + 1} AS ${identifier(name)}`);
  return database.run(`
    COPY (SELECT ${columns.join(', ')} FROM ${source}) TO ${literal(path)}
    (FORMAT parquet, USE_TMP_FILE false, KV_METADATA {'ARROW:schema': ${literal(schemaMessage(schema).toString('base64'))}})`);
}
