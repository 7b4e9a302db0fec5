import { readByEnding } from '../../shards/readers/by-ending.ts';
import type { ReadWarning } from '../../shards/readers/options.ts';
import type { Expectations } from '../../shards/readers/text/expected.ts';
import type { Cluster, TabularEncoder, XShards } from '../index.ts';
import { counted } from '../wording/numbers.ts';
import { inTermsOfFlags } from './failure.ts';
import { localClusterFor, withCluster } from './job/clusters.ts';
import type { Job } from './job/format.ts';
import { type JobFlags, JobSources } from './job/sources.ts';
import { type OutputFlags, say } from './output.ts';

export type ReadSettings = NonNullable<Job['data']>;

/** The readers' option `like`. Readers use its `expectations`, which the command may also build itself. */
export type Like =
  TabularEncoder | { readonly encoder: TabularEncoder | undefined; readonly expectations: Expectations };

export function readTable(
  paths: string | readonly string[],
  data: ReadSettings,
  cluster: Cluster,
  { quiet }: OutputFlags,
  like?: Like,
): Promise<XShards> {
  const { train: _train, validation: _validation, validationSplit: _split, ...options } = data;
  const onWarning = ({ message }: ReadWarning): void => console.error(inTermsOfFlags(message));
  return readByEnding(paths, { ...options, like, cluster, verbose: !quiet, onWarning });
}

/** Reads the files that a command names, as its flags say, on a cluster that lasts as long as `work`. */
export function withTable(
  paths: readonly string[],
  flags: JobFlags & OutputFlags,
  work: (table: XShards) => Promise<void>,
  like?: Like,
): Promise<void> {
  return JobSources.use(paths, flags, async ({ data = {}, cluster }) =>
    withCluster(cluster ?? (await localClusterFor(paths)), async (started) =>
      work(await readTable(paths, data, started, flags, like)),
    ),
  );
}

/** Rows without a label can be neither learnt from nor scored. */
export async function withLabels(table: XShards, labelCol: string): Promise<XShards> {
  const rows = await table.count();
  if (rows === 0) throw new Error('The data has no rows.');
  const labelled = await table.dropNulls(labelCol);
  const lacking = rows - (await labelled.count());
  if (lacking === rows) throw new Error(`The label "${labelCol}" is missing in every row.`);
  if (lacking === 0) return table;
  say({}, `Left out ${counted(lacking, 'row')} in which "${labelCol}" is missing.`);
  return labelled;
}
