/** The executor's side of reading Parquet. */
import { DataType, type Field, type Table, TimeUnit, tableFromIPC } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { tableOf } from '../../arrow/table.ts';
import type { BuildJob, PartitionInfo } from '../../core/contract.ts';
import { buildPartition } from '../../core/partition.ts';
import { type Database, withDatabase } from '../../duckdb/database.ts';
import { identifier, literal, pathLiteral } from '../../duckdb/sql.ts';
import { localPath } from '../files/access.ts';
import type { SourceFile } from '../files/source.ts';
import { joinParts } from '../join.ts';

interface ParquetRequest {
  readonly file: SourceFile;
  readonly decimalsAsText: boolean;
  /** Default: all. */
  readonly wanted?: readonly string[];
}

export interface ParquetMetadata {
  /** The SQL that reads each column, by name. */
  readonly columns: ReadonlyMap<string, string>;
  /** `ranges` are the bytes that hold the wanted columns. */
  readonly groups: readonly { rows: number; bytes: number; ranges: [start: number, end: number][] }[];
  readonly problem?: string;
}

export interface ParquetSlice {
  readonly file: SourceFile;
  readonly columns: ParquetMetadata['columns'];
  readonly from: number;
  readonly to: number;
}

/** Types that Arrow's JavaScript library cannot hold or show. */
const AS_TEXT = /\b(UUID|INTERVAL|GEOMETRY|VARIANT|TIME WITH TIME ZONE)\b/g;
const DECIMAL = /\bDECIMAL\(\d+,\d+\)/g;
/** DuckDB reads a wider decimal as a double with a wrong value. */
const MAX_DIGITS = 38;

function scanOf(file: SourceFile): string {
  return `read_parquet(${pathLiteral(localPath(file))}, hive_partitioning = false)`;
}

/** DuckDB's messages name the path that it read, which may be a temporary copy. */
function damaged(file: SourceFile, error: Error): string {
  return `${file.name} cannot be read as Parquet: ${error.message.replaceAll(localPath(file), file.name).split('\n')[0]}`;
}

export function inspectParquetFile(
  { file, decimalsAsText, wanted }: ParquetRequest,
  context: TaskContext,
): Promise<ParquetMetadata> {
  const path = pathLiteral(localPath(file));
  return withDatabase(context, async (database) => {
    try {
      const described = await database.rows<{ name: string; type: string }>(
        `SELECT column_name AS name, column_type AS type FROM (DESCRIBE SELECT * FROM ${scanOf(file)})`,
      );
      const original = await originalFields(database, path);
      const stored = await storedColumns(database, path);
      const columns = new Map<string, string>();
      for (const [index, { name, type }] of described.entries()) {
        const field = original.length === described.length ? original[index] : undefined;
        // DuckDB renames a column whose name differs from an earlier one only in case.
        const own = field && name.startsWith(`${field.name}_`) ? field.name : name;
        if (columns.has(own)) throw new Error(`it has two columns named "${own}".`);
        const problem = `column "${own}" has decimals of more than ${MAX_DIGITS} digits. Save it in a narrower type, or leave it out with \`columns\`.`;
        columns.set(
          own,
          stored[index].digits > MAX_DIGITS
            ? `error(${literal(problem)})::DOUBLE`
            : expressionFor(name, restored(type, field?.type), type, decimalsAsText),
        );
      }
      const chosen = new Set(wanted ?? columns.keys());
      const leaves = [...columns.keys()].flatMap((name, index) =>
        Array<boolean>(stored[index].leaves).fill(chosen.has(name)),
      );
      return { columns, groups: await rowGroups(database, path, leaves) };
    } catch (error) {
      context.signal.throwIfAborted();
      return { columns: new Map(), groups: [], problem: damaged(file, error as Error) };
    }
  });
}

/** A row group has one column chunk for each leaf of the schema. `isWanted` says of each leaf whether it is read. */
async function rowGroups(
  database: Database,
  path: string,
  isWanted: readonly boolean[],
): Promise<ParquetMetadata['groups']> {
  const chunks = await database.rows<Record<'group' | 'leaf' | 'rows' | 'start' | 'length' | 'bytes', number>>(`
    SELECT row_group_id::DOUBLE AS "group", column_id::DOUBLE AS leaf, row_group_num_rows::DOUBLE AS rows,
      least(nullif(dictionary_page_offset, 0), data_page_offset)::DOUBLE AS start, total_compressed_size::DOUBLE AS length,
      greatest(total_uncompressed_size, num_values * 8)::DOUBLE AS bytes
    FROM parquet_metadata(${path})`);
  const groups: ParquetMetadata['groups'][number][] = [];
  for (const { group, leaf, rows, start, length, bytes } of chunks) {
    groups[group] ??= { rows, bytes: 0, ranges: [] };
    groups[group].bytes += bytes;
    if (!isWanted[leaf]) continue;
    const last = groups[group].ranges.at(-1);
    if (last && isWanted[leaf - 1] && start >= last[1]) last[1] = start + length;
    else groups[group].ranges.push([start, start + length]);
  }
  return groups;
}

/** For each column, the precision of the widest decimal in it, and how many leaves of the schema it has. */
async function storedColumns(database: Database, path: string): Promise<{ digits: number; leaves: number }[]> {
  const [, ...nodes] = await database.rows<{ children: number; digits: number }>(
    `SELECT coalesce(num_children, 0)::DOUBLE AS children, coalesce("precision", 0)::DOUBLE AS digits
    FROM parquet_schema(${path})`,
  );
  const columns: { digits: number; leaves: number }[] = [];
  // The tree is listed depth first.
  let below = 0;
  for (const { children, digits } of nodes) {
    if (below === 0) columns.push({ digits: 0, leaves: 0 });
    const column = columns[columns.length - 1];
    column.digits = Math.max(column.digits, digits);
    if (children === 0) column.leaves++;
    below = Math.max(below - 1, 0) + children;
  }
  return columns;
}

/** Arrow's writers keep their schema in the file, since Parquet has no fixed-size list. */
async function originalFields(database: Database, path: string): Promise<readonly Field[]> {
  const [entry] = await database.rows<{ value: Uint8Array }>(
    `SELECT value FROM parquet_kv_metadata(${path}) WHERE key = 'ARROW:schema'`,
  );
  try {
    return entry ? tableFromIPC(Buffer.from(Buffer.from(entry.value).toString(), 'base64')).schema.fields : [];
  } catch {
    // The schema has a type that only other Arrow libraries know. Parquet's own types still hold every value.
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
  // Cast through text, because DuckDB's direct casts between wide decimals and doubles round twice.
  const asText = wanted.replace(AS_TEXT, 'VARCHAR').replace(DECIMAL, 'VARCHAR');
  const value = `${column}::${asText}::${type}`;
  const problem = `column "${name}" has decimals with more digits than float64 can hold. Pass \`decimals: 'string'\` to read them as text.`;
  return `CASE WHEN TRY_CAST(${value}::${asText} AS ${stored}) IS NOT DISTINCT FROM ${column} THEN ${value} ELSE error(${literal(problem)}) END`;
}

export async function buildFromParquet(
  { job, names, slices }: { job: BuildJob; names: readonly string[]; slices: readonly ParquetSlice[] },
  context: TaskContext,
): Promise<PartitionInfo> {
  const joined = await withDatabase(context, async (database) => {
    const tables: Table[] = [];
    for (const { file, columns, from, to } of slices) {
      const own = names.filter((name) => columns.has(name));
      const list = own.map((name) => columns.get(name)).join(', ') || 'true';
      // A column named file_row_number hides DuckDB's row number, so row groups cannot be skipped by a filter.
      const range = columns.has('file_row_number')
        ? `LIMIT ${to - from} OFFSET ${from}`
        : `WHERE file_row_number >= ${from} AND file_row_number < ${to}`;
      const table = await database.query(`SELECT ${list} FROM ${scanOf(file)} ${range}`).catch((error: Error) => {
        throw new Error(damaged(file, error));
      });
      const columnsRead = own.map((name, index) => [name, table.batches[0].data.children[index]] as const);
      tables.push(tableOf(columnsRead, table.numRows));
    }
    return joinParts(tables, names);
  });
  return buildPartition(job, context, () => joined);
}
