import { requireColumns } from '../../shards/core/columns.ts';
import { namesByWidth } from '../../shards/features/tabular/reading.ts';
import type { Expectations } from '../../shards/readers/text/expected.ts';
import { Estimator, Pipeline, type TabularEncoder, type XShards } from '../index.ts';
import { exists } from '../storage/index.ts';
import { readJobFile } from './job/file.ts';
import type { Job } from './job/format.ts';
import type { JobFlags } from './job/sources.ts';
import { type OutputFlags, say } from './output.ts';
import { jobOfModelIn, requireModelIn } from './run-folder.ts';
import { withLabels, withTable } from './tables.ts';
import { importModelModule, isModule } from './training/model.ts';
import { showWarning } from './warnings.ts';

export interface TrainedRunFlags extends JobFlags, OutputFlags {
  readonly module?: string;
  readonly threshold?: number;
}

export interface TrainedRun {
  readonly estimator: Estimator<TabularEncoder | Pipeline>;
  /** The estimator's encoder, unless that is a pipeline. */
  readonly encoder?: TabularEncoder;
  /** Empty for a model that a program saved. */
  readonly job: Job;
}

export async function openRun(dir: string, { module, threshold }: TrainedRunFlags): Promise<TrainedRun> {
  await requireModelIn(dir);
  const { path: jobPath, isSuperseded } = await jobOfModelIn(dir);
  if (isSuperseded) {
    say({}, `The latest run in ${dir} has saved no model yet, so this uses the one from before it.`);
  }
  const job = (await exists(jobPath)) ? (await readJobFile(jobPath)).job : {};
  // A run's folder may be untrusted, so the module that its job names is imported only if --module asks for it.
  const { loss } = module === undefined ? { loss: undefined } : await importModelModule(module);
  // A model that was trained on the native back end must still open on a machine without it.
  const backend = job.training?.backend === 'onnx' ? 'onnx' : undefined;
  const options = { backend, onWarning: showWarning, ...(module && { module }), ...(loss && { loss }) } as const;
  const estimator = await Estimator.load<TabularEncoder | Pipeline>(dir, options).catch((cause) => {
    const isDamage = (cause as Error).name === 'DamagedFileError';
    if (isDamage || module !== undefined || !isModule(job.model)) throw cause;
    const problem = (cause as Error).message.split(/\.\s/)[0];
    throw new Error(`${problem}. This model was built by a module: give --module ${job.model}`, { cause });
  });
  if (threshold !== undefined) estimator.threshold = threshold;
  return { estimator, encoder: estimator.encoder instanceof Pipeline ? undefined : estimator.encoder, job };
}

/** Reads new data as the model's training data was read. */
export function withTableFor(
  { estimator, encoder, job }: TrainedRun,
  paths: readonly string[],
  { out: _out, ...flags }: TrainedRunFlags,
  work: (table: XShards) => Promise<void>,
): Promise<void> {
  const expectations = encoder && !encoder.state.reading ? expectationsFromJob(encoder, job) : estimator.expectations;
  const like = expectations && { encoder, expectations };
  return withTable(paths, flags, work, like);
}

/** The rows that the model can be scored on. */
export async function labelledRows({ encoder }: TrainedRun, table: XShards): Promise<XShards> {
  if (!encoder) return table;
  requireColumns(table.schema, [encoder.labelCol], 'To score the model the data needs its label');
  return withLabels(table, encoder.labelCol);
}

/** An encoder of version 1 does not record how its data was read, but the job beside it has some of those options. */
function expectationsFromJob({ expectations, labelCol }: TabularEncoder, { data = {} }: Job): Expectations {
  const { names, nullValues } = data;
  return { ...expectations, nullValues, names: namesByWidth(names, [labelCol]) };
}
