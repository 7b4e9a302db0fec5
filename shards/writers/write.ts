import { createReadStream } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { RecordBatchFileWriter, type Schema } from 'apache-arrow';
import { z } from 'zod';
import { processLimits } from '../../src/cluster/limits.ts';
import { memoryForData } from '../../src/cluster/resources.ts';
import { checkOptions } from '../../src/options/check.ts';
import { pathOf, replaceFile, replaceFolder } from '../../src/storage/index.ts';
import { decodeTable, emptyTable, PartCollector } from '../arrow/ipc.ts';
import type { Lineage } from '../core/lineage.ts';
import { scratchFailure, scratchPath } from '../core/scratch.ts';
import { withDatabase } from '../duckdb/database.ts';
import { pathLiteral } from '../duckdb/sql.ts';
import { encodePartition, type OutputFormat, streamResults } from './encode.ts';
import { filesInFolders, folderKeys } from './folders.ts';
import { checkParquetNames, copyAsParquet } from './parquet.ts';
import { findNullLists, hasFixedList, parquetSchemaOf, portableTable } from './portable.ts';
import { checkFileTarget, checkFolderTarget, partName } from './target.ts';

export interface WriteOptions {
  /** Writes a folder with one file for each partition, rather than one file. */
  readonly partitioned?: boolean;
  /** Writes a folder with subfolders such as `year=2024/region=n`, as Spark does. The files lack these columns. */
  readonly partitionBy?: string | readonly string[];
}

export interface WriteCsvOptions extends WriteOptions {
  /** Default: a tab for a name that ends in `.tsv`, otherwise a comma. */
  readonly sep?: string;
  /** Default: true. */
  readonly header?: boolean;
  /** Puts an apostrophe before text that a spreadsheet would run as a formula. Default: true. */
  readonly escapeFormulas?: boolean;
}

const writeOptions = z.strictObject({
  partitioned: z.boolean().optional(),
  partitionBy: z
    .union([z.string(), z.array(z.string()).min(1)], 'it must be a column name or a list of them')
    .optional(),
});
const csvOptions = writeOptions.extend({
  sep: z
    .string()
    .regex(/^[\t !#-~]$/, 'it must be one ASCII character other than the quote')
    .optional(),
  header: z.boolean().optional(),
  escapeFormulas: z.boolean().optional(),
});

/** Merging Parquet files is one pass through DuckDB, with a row group in memory at a time. */
const mergeContext = () => ({
  self: { threads: 1, memoryBytes: Math.min(2 ** 31, memoryForData(processLimits().memoryBytes)) },
});

function targetOf(subject: string, lineage: Lineage, path: string | URL): string {
  if (lineage.schema.fields.length === 0) throw new Error(`${subject}: the data has no columns to write.`);
  if (path instanceof URL || (typeof path === 'string' && path !== '' && !path.startsWith('file:/')))
    return pathOf(path);
  throw new TypeError(`${subject}: the first argument must be the local path or the s3:// address to write to.`);
}

/** Each partition as a file, in order. */
function encoded(lineage: Lineage, encodingOf: (partition: number) => OutputFormat): AsyncGenerator<Uint8Array> {
  return streamResults(lineage, encodePartition.on(lineage.driver, encodingOf));
}

async function* parts(lineage: Lineage, encoding: OutputFormat, ending: string): AsyncGenerator<[string, Uint8Array]> {
  let partition = 0;
  for await (const bytes of encoded(lineage, () => encoding)) yield [partName(partition++, ending), bytes];
}

async function writeOne(subject: string, path: string, pieces: AsyncIterable<Uint8Array>): Promise<void> {
  await checkFileTarget(subject, path);
  await replaceFile(path, pieces);
}

/** The columns to name subfolders after: empty for a flat folder, and undefined for a single file. */
function keysFor(subject: string, lineage: Lineage, { partitioned, partitionBy }: WriteOptions): string[] | undefined {
  if (partitionBy === undefined) return partitioned ? [] : undefined;
  if (partitioned === false)
    throw new TypeError(`${subject}: \`partitionBy\` writes a folder. Leave out \`partitioned: false\`.`);
  return folderKeys(subject, lineage, partitionBy);
}

async function writeMany(
  subject: string,
  lineage: Lineage,
  path: string,
  { keys, encoding, ending }: { keys: readonly string[]; encoding: OutputFormat; ending: string },
): Promise<void> {
  const release = lineage.retain();
  try {
    await checkFolderTarget(subject, path, keys);
    // Without rows there would be no subfolders, so plain part files are written to keep the schema.
    const isPlain = keys.length === 0 || lineage.rows === 0;
    await replaceFolder(
      path,
      isPlain ? parts(lineage, encoding, ending) : filesInFolders(lineage, { subject, keys }, encoding, ending),
    );
  } finally {
    await release();
  }
}

export async function writeCsv(lineage: Lineage, path: string | URL, options?: WriteCsvOptions): Promise<void> {
  const target = targetOf('writeCsv', lineage, path);
  const isTsv = /\.tsv(\.gz)?$/i.test(target);
  const checked = checkOptions('writeCsv', csvOptions, options);
  const { sep = isTsv ? '\t' : ',', header = true, escapeFormulas = true } = checked;
  const keys = keysFor('writeCsv', lineage, checked);
  const encoding = { format: 'csv', gzip: /\.gz$/i.test(target), sep, header, escapeFormulas } as const;
  const ending = `${sep === '\t' ? '.tsv' : '.csv'}${encoding.gzip ? '.gz' : ''}`;
  if (keys) return writeMany('writeCsv', lineage, target, { keys, encoding, ending });
  // Gzip files may be joined end to end, like text.
  const pieces = encoded(lineage, (partition) => ({ ...encoding, header: header && partition === 0 }));
  return writeOne('writeCsv', target, pieces);
}

export async function writeArrow(lineage: Lineage, path: string | URL, options?: WriteOptions): Promise<void> {
  const target = targetOf('writeArrow', lineage, path);
  const encoding = { format: 'arrow' } as const;
  const keys = keysFor('writeArrow', lineage, checkOptions('writeArrow', writeOptions, options));
  if (keys) return writeMany('writeArrow', lineage, target, { keys, encoding, ending: '.arrow' });
  async function* joined(): AsyncGenerator<Uint8Array> {
    const sink = new PartCollector();
    const writer = new RecordBatchFileWriter().reset(sink);
    for await (const bytes of encoded(lineage, () => encoding)) {
      for (const batch of decodeTable(bytes).batches) writer.write(batch);
      yield* sink.parts.splice(0);
    }
    writer.finish();
    yield* sink.parts;
  }
  return writeOne('writeArrow', target, joined());
}

export async function writeParquet(lineage: Lineage, path: string | URL, options?: WriteOptions): Promise<void> {
  const target = targetOf('writeParquet', lineage, path);
  const keys = keysFor('writeParquet', lineage, checkOptions('writeParquet', writeOptions, options));
  checkParquetNames(lineage.schema);
  // All parts must have the same schema, so every partition is checked before the first is written.
  const withNullLists = lineage.schema.fields.some(({ type }) => hasFixedList(type))
    ? [...new Set((await lineage.map(findNullLists.on(lineage.driver, () => null))).flat())]
    : [];
  const encoding = { format: 'parquet', withNullLists } as const;
  if (keys) return writeMany('writeParquet', lineage, target, { keys, encoding, ending: '.parquet' });
  const files = parts(lineage, encoding, '.parquet');
  const schema = parquetSchemaOf(portableTable(emptyTable(lineage.schema), withNullLists).schema);
  return writeOne('writeParquet', target, mergedParquet(target, schema, files));
}

/** DuckDB reads and writes only local files, so the parts are merged in the scratch folder. */
async function* mergedParquet(
  target: string,
  schema: Schema,
  files: AsyncIterable<[string, Uint8Array]>,
): AsyncGenerator<Uint8Array> {
  const folder = scratchPath();
  const merged = join(folder, 'merged.parquet');
  try {
    const paths: string[] = [];
    await mkdir(folder);
    for await (const [name, bytes] of files) {
      paths.push(join(folder, name));
      await writeFile(join(folder, name), bytes);
    }
    const source = `read_parquet([${paths.map(pathLiteral)}], hive_partitioning = false)`;
    await withDatabase(mergeContext(), (database) => copyAsParquet(database, source, schema, merged));
    yield* createReadStream(merged, { highWaterMark: 2 ** 22 });
  } catch (error) {
    throw scratchFailure(folder, error, ` ${target} is as it was.`);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
