import { z } from 'zod';
import { concurrently } from '../../../src/storage/index.ts';
import { defaultPartitions, evenRanges, offsetsOf } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { type Extent, readExtent, type SourceFile } from '../files/source.ts';
import { type TableReadOptions, tableReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';
import { assignRowGroups } from '../row-groups.ts';
import { withVectorsAsLists } from '../spark-vectors.ts';
import { withTensors } from '../tensors.ts';
import type { ParquetMetadata, ParquetSlice } from './scan.ts';

export interface ReadParquetOptions extends TableReadOptions {
  /** What decimal columns become. `'float64'`, the default, refuses a value that it would change. */
  readonly decimals?: 'float64' | 'string';
}

const parquetOptions = tableReadOptions.extend({ decimals: z.enum(['float64', 'string']).optional() });

const definition = defineReader({
  name: 'readParquet',
  endings: /\.(parquet|parq|pq)$/i,
  schema: parquetOptions,
  read: readParquet,
});

/** Footers are inspected in at most this many batches. An executor downloads those of a batch together. */
const FOOTER_BATCHES = 64;

/** Reads Parquet files, by row group. */
export async function readParquet(paths: Paths, options?: ReadParquetOptions): Promise<XShards> {
  const read = await Read.open(definition, paths, options);
  read.folders.checkDtypeIsForFolders();
  const footers = await concurrently(read.files, footerOf);
  const metadata = await inspectAll(read, footers);
  const names = read.columnsAmong(
    read.files.map((file, index) => ({ file, names: [...metadata[index].columns.keys()] })),
  );
  const rowGroups = metadata.flatMap(({ groups }, index) => {
    const firstRows = offsetsOf(groups.map(({ rows }) => rows));
    return groups.map((group, at) => ({ ...group, index, firstRow: firstRows[at] }));
  });
  const total = (key: 'rows' | 'bytes'): number => rowGroups.reduce((sum, group) => sum + group[key], 0);
  type Part = Extent & { readonly slice?: Omit<ParquetSlice, 'file'> };
  const footerFor = (index: number, from: number, to: number): Part => ({
    ...footers[index],
    slice: { columns: metadata[index].columns, from, to },
  });
  const count = read.options.partitions ?? defaultPartitions(total('rows'), total('bytes'));
  const groups = assignRowGroups(rowGroups, count).map((slices): Part[] => {
    // Without rows, a partition still needs the columns' types.
    if (slices.length === 0) return [footerFor(0, 0, 0)];
    return [...new Set(slices.map(({ group }) => group.index))].flatMap((index) => {
      const own = slices.filter(({ group }) => group.index === index);
      const [first, last] = [own[0], own[own.length - 1]];
      const data = own
        .flatMap(({ group }) => group.ranges)
        .map(([start, end]) => within(read.files[index], start, end));
      return [...data, footerFor(index, first.group.firstRow + first.from, last.group.firstRow + last.to)];
    });
  });
  const slicesOf = (parts: readonly Part[]): ParquetSlice[] =>
    parts.flatMap(({ file, slice }) => (slice ? [{ file, ...slice }] : []));
  const lineage = await read.build(groups, (call, parts, job) =>
    call('readParquet', { job, names, slices: slicesOf(parts) }),
  );
  const runs = groups.map((parts) =>
    slicesOf(parts).map(({ file, from, to }) => ({ name: file.name, rows: to - from })),
  );
  const whole = await read.withFolderColumns(lineage, runs);
  return XShards.wrap(await withTensors(await withVectorsAsLists(whole, (problem) => read.warn(problem))));
}

async function inspectAll(read: Read<ReadParquetOptions>, footers: readonly Extent[]): Promise<ParquetMetadata[]> {
  const request = { decimalsAsText: read.options.decimals === 'string', wanted: read.options.columns };
  const batches = evenRanges(footers.length, Math.min(footers.length, FOOTER_BATCHES)).map((range) =>
    footers.slice(...range),
  );
  const inspected = await read.inspect(batches, async (call, batch) => {
    const metadata: ParquetMetadata[] = [];
    for (const { file } of batch) {
      const found = await call('inspectParquet', { file, ...request });
      if (found.problem) throw new Error(`readParquet: ${found.problem}`);
      metadata.push(found);
    }
    return metadata;
  });
  return inspected.flat();
}

/** Clamps a range to the file, since a damaged footer may point anywhere. DuckDB reports the damage when it reads. */
function within(file: SourceFile, start: number, end: number): Extent {
  const from = Math.min(Math.max(start, 0), file.size);
  return { file, start: from, end: Math.min(Math.max(end, from), file.size) };
}

/** A Parquet file ends with its metadata, the metadata's length and the magic number. */
async function footerOf(file: SourceFile): Promise<Extent> {
  const ending = await readExtent({ file, start: Math.max(0, file.size - 8), end: file.size });
  if (ending.toString('latin1', 4) !== 'PAR1' || ending.readUInt32LE() + 12 > file.size) {
    throw new Error(`readParquet: ${file.name} is not a Parquet file, or has been cut short or encrypted.`);
  }
  return { file, start: file.size - 8 - ending.readUInt32LE(), end: file.size };
}
