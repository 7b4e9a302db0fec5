/**
 * Writers turn shards into files. Executors encode their partitions and the driver stores the bytes, a few partitions
 * at a time, so the output lands on the driver's disk whatever the executors can see.
 */
import { createWriteStream } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { RecordBatchFileWriter } from 'apache-arrow';
import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import { decodeTable, emptyTable, PartCollector } from '../arrow/ipc.ts';
import type { Lineage } from '../core/lineage.ts';
import { withDatabase } from '../duckdb/database.ts';
import { scratchPath } from '../duckdb/scratch.ts';
import { pathLiteral } from '../duckdb/sql.ts';
import { type Encoding, encodePartition, withoutDictionaries } from './encode.ts';
import { checkParquetNames, copyAsParquet } from './parquet.ts';
import { partName, replaceFile, replaceFolder } from './target.ts';

export interface WriteOptions {
  /** Writes a folder with one file for each partition, rather than one file. */
  readonly partitioned?: boolean;
}

export interface WriteCsvOptions extends WriteOptions {
  /** Default: a tab for a name that ends in `.tsv`, otherwise a comma. */
  readonly sep?: string;
  /** Default: true. */
  readonly header?: boolean;
  /** Puts an apostrophe before text that a spreadsheet would run as a formula. Default: true. */
  readonly escapeFormulas?: boolean;
}

const writeOptions = z.strictObject({ partitioned: z.boolean().optional() });
const csvOptions = writeOptions.extend({
  sep: z
    .string()
    .regex(/^[\t !#-~]$/, 'it must be one ASCII character other than the quote')
    .optional(),
  header: z.boolean().optional(),
  escapeFormulas: z.boolean().optional(),
});

/** Merging Parquet files is one pass through DuckDB, with a row group in memory at a time. */
const MERGE_CONTEXT = { self: { threads: 1, memoryBytes: 2 ** 31 } };

function targetOf(subject: string, lineage: Lineage, path: string | URL): string {
  if (lineage.schema.fields.length === 0) throw new Error(`${subject}: the data has no columns to write.`);
  if (path instanceof URL) return fileURLToPath(path);
  if (typeof path === 'string' && path !== '' && !/^[a-z][a-z0-9]+:\/\//i.test(path)) return path;
  throw new TypeError(`${subject}: the first argument must be the local path to write to.`);
}

/** Each partition as a file, in order. */
async function* encoded(lineage: Lineage, encodingOf: (partition: number) => Encoding): AsyncGenerator<Uint8Array> {
  const release = lineage.retain();
  try {
    const waiting = [...lineage.sizes.keys()];
    while (waiting.length > 0) {
      yield* await lineage.map(
        encodePartition.on(lineage.driver, encodingOf),
        waiting.splice(0, lineage.driver.members.length || 1),
      );
    }
  } finally {
    await release();
  }
}

async function writeParts(lineage: Lineage, folder: string, encoding: Encoding, ending: string): Promise<void> {
  let partition = 0;
  for await (const bytes of encoded(lineage, () => encoding))
    await writeFile(join(folder, partName(partition++, ending)), bytes);
}

export async function writeCsv(lineage: Lineage, path: string | URL, options?: WriteCsvOptions): Promise<void> {
  const target = targetOf('writeCsv', lineage, path);
  const isTsv = /\.tsv(\.gz)?$/i.test(target);
  const {
    partitioned,
    sep = isTsv ? '\t' : ',',
    header = true,
    escapeFormulas = true,
  } = checkOptions('writeCsv', csvOptions, options);
  const encoding = { format: 'csv', gzip: /\.gz$/i.test(target), sep, header, escapeFormulas } as const;
  const ending = `${sep === '\t' ? '.tsv' : '.csv'}${encoding.gzip ? '.gz' : ''}`;
  if (partitioned) return replaceFolder('writeCsv', target, (folder) => writeParts(lineage, folder, encoding, ending));
  // Gzip files may be joined end to end, like text.
  const pieces = encoded(lineage, (partition) => ({ ...encoding, header: header && partition === 0 }));
  return replaceFile('writeCsv', target, (temporary) => pipeline(pieces, createWriteStream(temporary)));
}

export async function writeArrow(lineage: Lineage, path: string | URL, options?: WriteOptions): Promise<void> {
  const target = targetOf('writeArrow', lineage, path);
  const encoding = { format: 'arrow' } as const;
  if (checkOptions('writeArrow', writeOptions, options).partitioned) {
    return replaceFolder('writeArrow', target, (folder) => writeParts(lineage, folder, encoding, '.arrow'));
  }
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
  return replaceFile('writeArrow', target, (temporary) => pipeline(joined(), createWriteStream(temporary)));
}

export async function writeParquet(lineage: Lineage, path: string | URL, options?: WriteOptions): Promise<void> {
  const target = targetOf('writeParquet', lineage, path);
  const { partitioned } = checkOptions('writeParquet', writeOptions, options);
  checkParquetNames(lineage.schema);
  const write = (folder: string): Promise<void> => writeParts(lineage, folder, { format: 'parquet' }, '.parquet');
  if (partitioned) return replaceFolder('writeParquet', target, write);
  return replaceFile('writeParquet', target, async (temporary) => {
    const folder = scratchPath();
    await mkdir(folder);
    try {
      await write(folder);
      const parts = lineage.sizes.map((_, partition) => pathLiteral(join(folder, partName(partition, '.parquet'))));
      const { schema } = withoutDictionaries(emptyTable(lineage.schema));
      const source = `read_parquet([${parts}], hive_partitioning = false)`;
      await withDatabase(MERGE_CONTEXT, (database) => copyAsParquet(database, source, schema, temporary));
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  });
}
