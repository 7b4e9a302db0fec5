import { kindOf } from '../../shards/features/columns/kind.ts';
import { formatOf, readByEnding } from '../../shards/readers/by-ending.ts';
import type { ReadWarning } from '../../shards/readers/options.ts';
import { DATES, NUMBERS, Shape } from '../../shards/readers/text/shapes.ts';
import { readValue } from '../../shards/readers/text/values.ts';
import type { Cluster, TabularEncoder, XShards } from '../index.ts';
import { counted } from '../summary/wording.ts';
import { inTermsOfFlags } from './failure.ts';
import { localClusterFor, withCluster } from './job/clusters.ts';
import type { Job } from './job/format.ts';
import { type JobFlags, JobSources } from './job/sources.ts';
import { type OutputFlags, say } from './output.ts';

export type Reading = NonNullable<Job['data']>;

/** Names those of a table's columns that must keep their spelling, whatever their values look like. */
export type TextColumns = (table: XShards) => readonly string[];

export async function readTable(
  paths: string | readonly string[],
  data: Reading,
  cluster: Cluster,
  { quiet }: OutputFlags,
  textColumns: TextColumns = () => [],
): Promise<XShards> {
  const { train: _train, validation: _validation, validationSplit: _split, ...options } = data;
  let warnings: string[] = [];
  const read = (dtype: Reading['dtype']): Promise<XShards> => {
    warnings = [];
    const onWarning = ({ message }: ReadWarning): void => void warnings.push(message);
    return readByEnding(paths, { ...options, dtype, cluster, verbose: !quiet, onWarning });
  };
  let table = await read(options.dtype);
  const wanted = textColumns(table);
  const converted = table.schema.fields.filter(({ name, type }) => wanted.includes(name) && kindOf(type) !== 'text');
  if (converted.length > 0 && typeof options.dtype !== 'string' && /csv|json/.test(await formatOf(paths))) {
    await table.uncache();
    table = await read({ ...Object.fromEntries(converted.map(({ name }) => [name, 'string'])), ...options.dtype });
  }
  for (const warning of warnings) console.error(inTermsOfFlags(warning));
  return table;
}

/**
 * The encoder's columns with a category such as "250.10" or "TRUE". In a file that has no other kind, a reader would
 * convert those, and they would pass for unseen ones.
 */
export function spelledColumns(encoder: TabularEncoder | undefined): string[] {
  if (encoder === undefined) return [];
  const { features, label } = encoder.state;
  const isChanged = (key: string): boolean => {
    const { shape, number, exact } = readValue(key);
    if (shape === Shape.boolean) return key !== key.toLowerCase();
    if (NUMBERS.includes(shape)) return key !== String(exact ?? number);
    return DATES.includes(shape);
  };
  return [...features, label]
    .filter((part) => ('vocabulary' in part ? part.vocabulary : 'classes' in part ? part.classes : []).some(isChanged))
    .map(({ column }) => column);
}

/** Reads the files that a command names, as its flags say, on a cluster that lasts as long as `work`. */
export function withTable(
  paths: readonly string[],
  flags: JobFlags & OutputFlags,
  work: (table: XShards) => Promise<void>,
  defaults: Reading = {},
  textColumns?: TextColumns,
): Promise<void> {
  return JobSources.use(paths, flags, ({ data, cluster = localClusterFor(paths) }) =>
    withCluster(cluster, async (started) =>
      work(await readTable(paths, { ...defaults, ...data }, started, flags, textColumns)),
    ),
  );
}

/** Rows without a label can be neither learnt from nor scored. */
export async function withLabels(table: XShards, labelCol: string, flags: OutputFlags): Promise<XShards> {
  const rows = await table.count();
  if (rows === 0) throw new Error('The data has no rows.');
  const labelled = await table.dropNulls(labelCol);
  const lacking = rows - (await labelled.count());
  if (lacking === rows) throw new Error(`The label "${labelCol}" is missing in every row.`);
  if (lacking === 0) return table;
  say({ ...flags, quiet: false }, `Left out ${counted(lacking, 'row')} in which "${labelCol}" is missing.`);
  return labelled;
}
