import { defaultPartitions } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { extentBytes, wholeFile } from '../files/source.ts';
import { unpacked } from '../files/unpack.ts';
import type { FileRun } from '../folders/folder-columns.ts';
import { type TableReadOptions, tableReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';
import { Chunker } from '../text/chunks.ts';
import { type ExampleFeatureInfo, mergeFeatureInfo } from './features.ts';

const definition = defineReader({
  name: 'readTfRecord',
  endings: /\.(tfrecords?|tfrec)(-\d+-of-\d+)?$/i,
  schema: tableReadOptions,
  read: readTfRecord,
});

/** Reads TFRecord files of `tf.Example`, gzipped or not. Each feature becomes a column, in name order. */
export async function readTfRecord(paths: Paths, options?: TableReadOptions): Promise<XShards> {
  const read = await Read.open(definition, paths, options);
  read.folders.checkDtypeIsForFolders();
  const { frameBoundary } = await import('./frames.ts');
  const bodies = (await unpacked(read.files)).map((file) => ({ ...wholeFile(file), layout: undefined }));
  const chunker = new Chunker<undefined>('readTfRecord', () => frameBoundary);
  const bytes = extentBytes(bodies);
  const inspected = await chunker.partitions(bodies, read.options.partitions ?? defaultPartitions(Infinity, bytes));
  const summaries = await read.inspect(inspected, (call, chunks) => call('inspectTfRecord', chunks));
  const all = new Map<string, ExampleFeatureInfo>();
  for (const [name, info] of summaries.flatMap(({ features }) => [...features]))
    all.set(name, mergeFeatureInfo(name, all.get(name), info));
  if (all.size === 0) throw new Error(`readTfRecord: ${read.files[0].name} holds no tf.Example with a feature.`);
  // Protocol buffers write a map in no particular order.
  const names = read.columnsAmong([{ file: read.files[0], names: [...all.keys()].sort() }]);
  const features = new Map(names.map((name) => [name, all.get(name) as ExampleFeatureInfo]));
  const rows = summaries.reduce((sum, summary) => sum + summary.rows, 0);
  const count = read.options.partitions ?? defaultPartitions(rows, bytes);
  const groups = count === inspected.length ? inspected : await chunker.partitions(bodies, count);
  const runs: FileRun[][] = [];
  const lineage = await read.build(groups, async (call, chunks, job) => {
    const report = await call('readTfRecord', { job, chunks, features });
    runs[job.partition] = report.runs;
    return report.info;
  });
  return XShards.wrap(await read.withFolderColumns(lineage, runs));
}
