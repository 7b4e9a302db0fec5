import { checkOptions } from '../../../src/options/check.ts';
import { defaultPartitions } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { extentBytes, wholeFile } from '../files/source.ts';
import { unpacked } from '../files/unpack.ts';
import type { FileRun } from '../folders/folder-columns.ts';
import { type TableReadOptions, tableReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { Cutter } from '../text/chunks.ts';
import { type FeatureFacts, mergeFacts } from './features.ts';

export const TFRECORD_ENDINGS = /\.(tfrecords?|tfrec)(-\d+-of-\d+)?$/i;

/** Reads TFRecord files of `tf.Example`, gzipped or not. Each feature becomes a column, in name order. */
export async function readTfRecord(paths: Paths, options?: TableReadOptions): Promise<XShards> {
  const checked = checkOptions('readTfRecord', tableReadOptions, options);
  const read = await Read.open('readTfRecord', paths, { endings: TFRECORD_ENDINGS }, checked);
  read.folders.refuseOtherTypes();
  const { frameBoundary } = await import('./frames.ts');
  const bodies = (await unpacked(read.files)).map((file) => ({ ...wholeFile(file), layout: undefined }));
  const cutter = new Cutter<undefined>('readTfRecord', () => frameBoundary);
  const bytes = extentBytes(bodies);
  const surveyed = await cutter.partitions(bodies, checked.partitions ?? defaultPartitions(Infinity, bytes));
  const surveys = await read.survey(surveyed, (call, blocks) => call('surveyTfRecord', blocks));
  const all = new Map<string, FeatureFacts>();
  for (const [name, facts] of surveys.flatMap(({ features }) => [...features]))
    all.set(name, mergeFacts(name, all.get(name), facts));
  if (all.size === 0) throw new Error(`readTfRecord: ${read.files[0].name} holds no tf.Example with a feature.`);
  // Protocol buffers write a map in no particular order.
  const names = read.columnsAmong([{ file: read.files[0], names: [...all.keys()].sort() }]);
  const features = new Map(names.map((name) => [name, all.get(name) as FeatureFacts]));
  const count =
    checked.partitions ??
    defaultPartitions(
      surveys.reduce((sum, { rows }) => sum + rows, 0),
      bytes,
    );
  const groups = count === surveyed.length ? surveyed : await cutter.partitions(bodies, count);
  const runs: FileRun[][] = [];
  const lineage = await read.build(groups, async (call, blocks, job) => {
    const report = await call('readTfRecord', { job, blocks, features });
    runs[job.partition] = report.runs;
    return report.info;
  });
  return XShards.wrap(await read.withFolderColumns(lineage, runs));
}
