/** The executor's side of reading Parquet. */
import { DataType, type Field, type Table, TimeUnit, tableFromIPC } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { columnsOf, tableOf } from '../../arrow/table.ts';
import { type Database, withDatabase } from '../../duckdb/database.ts';
import { identifier, literal, pathLiteral } from '../../duckdb/sql.ts';
import { localPath } from '../files/access.ts';
import type { SourceFile } from '../files/source.ts';
import { joinParts } from '../join.ts';

export interface ParquetFacts {
  /** The SQL that reads each column, by name. */
  readonly columns: ReadonlyMap<string, string>;
  readonly groups: readonly { rows: number; start: number; end: number; bytes: number }[];
  readonly fault?: string;
}

export interface ParquetSlice {
  readonly file: SourceFile;
  readonly columns: ParquetFacts['columns'];
  readonly from: number;
  readonly to: number;
}

/** Types that Arrow's JavaScript library cannot hold or show. */
const AS_TEXT = /\b(UUID|INTERVAL|GEOMETRY|VARIANT|TIME WITH TIME ZONE)\b/g;
const DECIMAL = /\bDECIMAL\(\d+,\d+\)/g;
/** DuckDB reads a wider decimal as a double with a wrong value. */
const MOST_DIGITS = 38;

function scanOf(file: SourceFile): string {
  return `read_parquet(${pathLiteral(localPath(file))}, hive_partitioning = false)`;
}

/** DuckDB puts the path in its messages, which may be that of a streamed copy. */
function damaged(file: SourceFile, error: Error): string {
  return `${file.name} cannot be read as Parquet: ${error.message.replaceAll(localPath(file), file.name).split('\n')[0]}`;
}

export function describeFile(file: SourceFile, decimalsAsText: boolean, context: TaskContext): Promise<ParquetFacts> {
  const path = pathLiteral(localPath(file));
  return withDatabase(context, async (database) => {
    try {
      const described = await database.rows<{ name: string; type: string }>(
        `SELECT column_name AS name, column_type AS type FROM (DESCRIBE SELECT * FROM ${scanOf(file)})`,
      );
      const original = await originalFields(database, path);
      const groups = await database.rows<ParquetFacts['groups'][number]>(`
        SELECT any_value(row_group_num_rows)::DOUBLE AS rows, min(first)::DOUBLE AS start,
          max(first + total_compressed_size)::DOUBLE AS "end",
          sum(greatest(total_uncompressed_size, num_values * 8))::DOUBLE AS bytes
        FROM (SELECT *, least(nullif(dictionary_page_offset, 0), data_page_offset) AS first FROM parquet_metadata(${path}))
        GROUP BY row_group_id ORDER BY row_group_id`);
      const digits = await widestDecimals(database, path);
      const columns = new Map<string, string>();
      for (const [index, { name, type }] of described.entries()) {
        const field = original.length === described.length ? original[index] : undefined;
        // DuckDB renames a column whose name differs from an earlier one only in case.
        const own = field && name.startsWith(`${field.name}_`) ? field.name : name;
        if (columns.has(own)) throw new Error(`it has two columns named "${own}".`);
        const problem = `column "${own}" has decimals of more than ${MOST_DIGITS} digits. Save it in a narrower type, or leave it out with \`columns\`.`;
        columns.set(
          own,
          digits[index] > MOST_DIGITS
            ? `error(${literal(problem)})::DOUBLE`
            : expressionFor(name, restored(type, field?.type), type, decimalsAsText),
        );
      }
      return { columns, groups };
    } catch (error) {
      context.signal.throwIfAborted();
      return { columns: new Map(), groups: [], fault: damaged(file, error as Error) };
    }
  });
}

/** For each column, the precision of the widest decimal in it. */
async function widestDecimals(database: Database, path: string): Promise<number[]> {
  const [, ...nodes] = await database.rows<{ children: number; digits: number }>(
    `SELECT coalesce(num_children, 0)::DOUBLE AS children, coalesce("precision", 0)::DOUBLE AS digits
    FROM parquet_schema(${path})`,
  );
  const widest: number[] = [];
  // The tree is listed depth first.
  let below = 0;
  for (const { children, digits } of nodes) {
    if (below === 0) widest.push(digits);
    else widest[widest.length - 1] = Math.max(widest[widest.length - 1], digits);
    below = Math.max(below - 1, 0) + children;
  }
  return widest;
}

/** Arrow's writers keep their schema in the file, since Parquet has no fixed-size list. */
async function originalFields(database: Database, path: string): Promise<readonly Field[]> {
  const [entry] = await database.rows<{ value: Uint8Array }>(
    `SELECT value FROM parquet_kv_metadata(${path}) WHERE key = 'ARROW:schema'`,
  );
  try {
    return entry ? tableFromIPC(Buffer.from(Buffer.from(entry.value).toString(), 'base64')).schema.fields : [];
  } catch {
    // It uses a type that only other Arrow libraries know. Parquet's own types still hold every value.
    return [];
  }
}

function restored(type: string, original?: DataType): string {
  if (DataType.isFixedSizeList(original) && type.endsWith('[]') && original.listSize <= 100_000) {
    return `${type.slice(0, -2)}[${original.listSize}]`;
  }
  const isCoarse = DataType.isTimestamp(original) && original.unit <= TimeUnit.MILLISECOND;
  return type === 'TIMESTAMP' && isCoarse ? 'TIMESTAMP_MS' : type;
}

function expressionFor(name: string, wanted: string, stored: string, decimalsAsText: boolean): string {
  const column = identifier(name);
  const type = wanted.replace(AS_TEXT, 'VARCHAR').replace(DECIMAL, decimalsAsText ? 'VARCHAR' : 'DOUBLE');
  if (type === stored) return column;
  if (decimalsAsText || !stored.includes('DECIMAL(')) return `${column}::${type}`;
  // By way of text, because DuckDB's direct casts between wide decimals and doubles round twice.
  const asText = wanted.replace(AS_TEXT, 'VARCHAR').replace(DECIMAL, 'VARCHAR');
  const value = `${column}::${asText}::${type}`;
  const problem = `column "${name}" has decimals with more digits than a double keeps. Pass decimals: 'string'.`;
  return `CASE WHEN TRY_CAST(${value}::${asText} AS ${stored}) IS NOT DISTINCT FROM ${column} THEN ${value} ELSE error(${literal(problem)}) END`;
}

export function readSlices(
  slices: readonly ParquetSlice[],
  names: readonly string[],
  context: TaskContext,
): Promise<Table> {
  return withDatabase(context, async (database) => {
    const tables: Table[] = [];
    for (const { file, columns, from, to } of slices) {
      const own = names.filter((name) => columns.has(name));
      const list = own.map((name) => columns.get(name)).join(', ') || 'true';
      // A column of that name hides the row number, and with it the means to skip row groups.
      const range = columns.has('file_row_number')
        ? `LIMIT ${to - from} OFFSET ${from}`
        : `WHERE file_row_number >= ${from} AND file_row_number < ${to}`;
      const table = await database.query(`SELECT ${list} FROM ${scanOf(file)} ${range}`).catch((error: Error) => {
        throw new Error(damaged(file, error));
      });
      const data = columnsOf(table);
      tables.push(
        tableOf(
          own.map((name, index) => [name, data[index][1]]),
          table.numRows,
        ),
      );
    }
    return joinParts(tables, names);
  });
}
