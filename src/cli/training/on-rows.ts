/** Training as `train` does, but with nothing written, for the commands that train many models. */
import type { Warn } from '../../../shards/features/warnings.ts';
import type { Action } from '../../estimator/actions/action.ts';
import type { Estimator, Evaluation, Metric, TabularEncoder } from '../../index.ts';
import { isNamed } from '../job/part.ts';
import { dropWarning } from '../warnings.ts';
import { type JobRows, prepareData, type TrainingData } from './data.ts';
import { estimatorFor, type JobEstimator } from './estimator.ts';
import { fitWithoutFolder } from './fit.ts';
import type { CompleteJob } from './job.ts';

export interface FittedOnRows {
  /** For an ensemble, this scores with all members. */
  readonly estimator: Estimator;
  readonly encoder: TabularEncoder;
  readonly metrics: readonly Metric[];
  /** The scores that `train` would print. */
  readonly scores: Evaluation;
}

/** Calls `use` with the job's untrained estimator and its split of these rows, and uncaches the split afterwards. */
export async function withEstimatorOn<Result>(
  job: CompleteJob,
  rows: JobRows,
  onWarning: Warn,
  use: (made: JobEstimator, data: TrainingData) => Promise<Result>,
): Promise<Result> {
  const data = await prepareData(job, rows, onWarning);
  try {
    return await use(await estimatorFor(withoutFiles(job), data, { onWarning }), data);
  } finally {
    for (const part of new Set([data.train, data.validation])) if (part !== rows.all) await part?.uncache();
  }
}

export function fitOnRows(
  given: CompleteJob,
  rows: JobRows,
  { onWarning, actions }: { readonly onWarning: Warn; readonly actions?: readonly Action[] },
): Promise<FittedOnRows> {
  return withEstimatorOn(given, rows, onWarning, async ({ estimator, job, objects }, data) => {
    await fitWithoutFolder(estimator, job, objects, data, { verbose: false, actions });
    const scores = await estimator.evaluate(data.validation ?? data.train, { onWarning: dropWarning });
    if (data.ensemble) estimator.trainMembers();
    return { estimator, encoder: data.encoder, metrics: objects.metrics, scores };
  });
}

function withoutFiles({ training = {}, triggers = {}, actions = [], ...job }: CompleteJob): CompleteJob {
  const { traceSteps: _traces, keepCheckpoints: _kept, ...fitting } = training;
  const { checkpoint: _checkpoint, ...others } = triggers;
  return {
    ...job,
    training: fitting,
    triggers: others,
    actions: actions.filter((each) => !isNamed(each, 'ExportBest')),
  };
}
