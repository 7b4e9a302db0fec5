import { defaultPartitions } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { extentBytes, wholeFile } from '../files/source.ts';
import { unpacked } from '../files/unpack.ts';
import type { FileRun } from '../folders/folder-columns.ts';
import { type TableReadOptions, tableReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';
import { Cutter } from '../text/chunks.ts';
import { type FeatureFacts, mergeFacts } from './features.ts';

const definition = defineReader({
  name: 'readTfRecord',
  endings: /\.(tfrecords?|tfrec)(-\d+-of-\d+)?$/i,
  schema: tableReadOptions,
  read: readTfRecord,
});

/** Reads TFRecord files of `tf.Example`, gzipped or not. Each feature becomes a column, in name order. */
export async function readTfRecord(paths: Paths, options?: TableReadOptions): Promise<XShards> {
  const read = await Read.open(definition, paths, options);
  read.folders.refuseOtherTypes();
  const { frameBoundary } = await import('./frames.ts');
  const bodies = (await unpacked(read.files)).map((file) => ({ ...wholeFile(file), layout: undefined }));
  const cutter = new Cutter<undefined>('readTfRecord', () => frameBoundary);
  const bytes = extentBytes(bodies);
  const surveyed = await cutter.partitions(bodies, read.options.partitions ?? defaultPartitions(Infinity, bytes));
  const surveys = await read.survey(surveyed, (call, blocks) => call('inspectTfRecord', blocks));
  const all = new Map<string, FeatureFacts>();
  for (const [name, facts] of surveys.flatMap(({ features }) => [...features]))
    all.set(name, mergeFacts(name, all.get(name), facts));
  if (all.size === 0) throw new Error(`readTfRecord: ${read.files[0].name} holds no tf.Example with a feature.`);
  // Protocol buffers write a map in no particular order.
  const names = read.columnsAmong([{ file: read.files[0], names: [...all.keys()].sort() }]);
  const features = new Map(names.map((name) => [name, all.get(name) as FeatureFacts]));
  const rows = surveys.reduce((sum, survey) => sum + survey.rows, 0);
  const count = read.options.partitions ?? defaultPartitions(rows, bytes);
  const groups = count === surveyed.length ? surveyed : await cutter.partitions(bodies, count);
  const runs: FileRun[][] = [];
  const lineage = await read.build(groups, async (call, blocks, job) => {
    const report = await call('readTfRecord', { job, blocks, features });
    runs[job.partition] = report.runs;
    return report.info;
  });
  return XShards.wrap(await read.withFolderColumns(lineage, runs));
}
