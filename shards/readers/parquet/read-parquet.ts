import { z } from 'zod';
import { concurrently } from '../../../src/storage/index.ts';
import { defaultPartitions, evenRanges, offsetsOf } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { type Extent, readExtent, type SourceFile } from '../files/source.ts';
import { type TableReadOptions, tableReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';
import { dealUnits } from '../row-units.ts';
import { withVectorsAsLists } from '../spark-vectors.ts';
import { withTensors } from '../tensors.ts';
import type { ParquetFacts, ParquetSlice } from './scan.ts';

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

/** An executor downloads the footers of a batch together. */
const FOOTER_BATCHES = 64;

/** Reads Parquet files, by row group. */
export async function readParquet(paths: Paths, options?: ReadParquetOptions): Promise<XShards> {
  const read = await Read.open(definition, paths, options);
  read.folders.refuseOtherTypes();
  const footers = await concurrently(read.files, footerOf);
  const facts = await describeAll(read, footers);
  const names = read.columnsAmong(read.files.map((file, index) => ({ file, names: [...facts[index].columns.keys()] })));
  const units = facts.flatMap(({ groups }, index) => {
    const firstRows = offsetsOf(groups.map(({ rows }) => rows));
    return groups.map((group, place) => ({ ...group, index, firstRow: firstRows[place] }));
  });
  const total = (key: 'rows' | 'bytes'): number => units.reduce((sum, unit) => sum + unit[key], 0);
  type Part = Extent & { readonly slice?: Omit<ParquetSlice, 'file'> };
  const footerFor = (index: number, from: number, to: number): Part => ({
    ...footers[index],
    slice: { columns: facts[index].columns, from, to },
  });
  const groups = dealUnits(units, read.options.partitions ?? defaultPartitions(total('rows'), total('bytes'))).map(
    (slices): Part[] => {
      // Without rows, a partition still needs the columns' types.
      if (slices.length === 0) return [footerFor(0, 0, 0)];
      return [...new Set(slices.map(({ unit }) => unit.index))].flatMap((index) => {
        const own = slices.filter(({ unit }) => unit.index === index);
        const [first, last] = [own[0], own[own.length - 1]];
        const data = own
          .flatMap(({ unit }) => unit.ranges)
          .map(([start, end]) => within(read.files[index], start, end));
        return [...data, footerFor(index, first.unit.firstRow + first.from, last.unit.firstRow + last.to)];
      });
    },
  );
  const lineage = await read.build(groups, (call, parts, job) =>
    call('readParquet', {
      job,
      names,
      slices: parts.flatMap(({ file, slice }) => (slice ? [{ file, ...slice }] : [])),
    }),
  );
  const runs = groups.map((parts) =>
    parts.flatMap(({ file, slice }) => (slice ? [{ name: file.name, rows: slice.to - slice.from }] : [])),
  );
  const whole = await read.withFolderColumns(lineage, runs);
  return XShards.wrap(await withTensors(await withVectorsAsLists(whole, (problem) => read.warn(problem))));
}

async function describeAll(read: Read<ReadParquetOptions>, footers: readonly Extent[]): Promise<ParquetFacts[]> {
  const request = { decimalsAsText: read.options.decimals === 'string', wanted: read.options.columns };
  const batches = evenRanges(footers.length, Math.min(footers.length, FOOTER_BATCHES)).map((range) =>
    footers.slice(...range),
  );
  const described = await read.survey(batches, async (call, batch) => {
    const facts: ParquetFacts[] = [];
    for (const { file } of batch) {
      const found = await call('inspectParquet', { file, ...request });
      if (found.fault) throw new Error(`readParquet: ${found.fault}`);
      facts.push(found);
    }
    return facts;
  });
  return described.flat();
}

/** A damaged footer may point anywhere. DuckDB says so when it reads there. */
function within(file: SourceFile, start: number, end: number): Extent {
  const from = Math.min(Math.max(start, 0), file.size);
  return { file, start: from, end: Math.min(Math.max(end, from), file.size) };
}

/** A file ends with its metadata, the length of that, and a mark. */
async function footerOf(file: SourceFile): Promise<Extent> {
  const ending = await readExtent({ file, start: Math.max(0, file.size - 8), end: file.size });
  if (ending.toString('latin1', 4) !== 'PAR1' || ending.readUInt32LE() + 12 > file.size) {
    throw new Error(`readParquet: ${file.name} is not a Parquet file, or has been cut short or encrypted.`);
  }
  return { file, start: file.size - 8 - ending.readUInt32LE(), end: file.size };
}
