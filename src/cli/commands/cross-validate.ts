import { fitLabel } from '../../../shards/features/tabular/fit-label.ts';
import { baselineScores } from '../../estimator/findings/baseline.ts';
import { type Cluster, crossValidate, type Estimator, type Evaluation, type XShards } from '../../index.ts';
import { spreadOf } from '../../metrics/spread.ts';
import type { Scores } from '../../summary/events.ts';
import { figure, scalarScores, scoreList } from '../../summary/wording.ts';
import { counted } from '../../wording/numbers.ts';
import { localClusterFor, withCluster } from '../job/clusters.ts';
import { type JobFlags, JobSources } from '../job/sources.ts';
import { aligned, type OutputFlags, printResult, say } from '../output.ts';
import { describeEncoder } from '../training/announce.ts';
import { readRows } from '../training/data.ts';
import { type CompleteJob, completeJob, validateJob } from '../training/job.ts';
import { type FittedOnRows, fitOnRows } from '../training/on-rows.ts';
import { dropWarning, showFittingWarning } from '../warnings.ts';

interface CrossValidateFlags extends JobFlags, OutputFlags {
  readonly folds: number;
  readonly stratify: boolean;
  readonly groupBy?: string[];
  readonly timeCol?: string;
}

export function crossValidateJob(paths: string[], flags: CrossValidateFlags): Promise<void> {
  return JobSources.use(paths, flags, async (given) => {
    // A job needs an `out`, but nothing is written there.
    const job = validateJob(completeJob({ ...given, out: '.' }));
    const cluster = job.cluster ?? (await localClusterFor(job.data.train));
    await withCluster(cluster, (started) => scoreOn(started, job, flags));
  });
}

async function scoreOn(cluster: Cluster, given: CompleteJob, flags: CrossValidateFlags): Promise<void> {
  const { folds, groupBy, timeCol } = flags;
  const rows = await readRows(given, cluster, flags);
  const { labelCol } = given.features;
  const { task } = await fitLabel(rows.all, labelCol, given.features.task);
  // The task is fixed here, so that a fold with few distinct labels does not infer classification.
  const job = task === 'regression' ? { ...given, features: { ...given.features, task } } : given;
  const isStratified = flags.stratify && task === 'classification' && groupBy === undefined && timeCol === undefined;
  const stratifyBy = isStratified ? labelCol : undefined;

  let latest: FittedOnRows;
  const fit = async (all: XShards, fold: number): Promise<Estimator> => {
    latest = await fitOnRows(job, { ...rows, all }, { onWarning: fold === 0 ? showFittingWarning : dropWarning });
    if (fold === 0) say(flags, ...describeEncoder(latest.encoder));
    return latest.estimator;
  };
  const baselines: Scores[] = [];
  const onFold = async (scores: Evaluation, test: XShards): Promise<void> => {
    latest.estimator.getModel().dispose();
    baselines.push(await baselineScores(latest.encoder, test, latest.metrics));
    say(flags, `Fold ${baselines.length}/${folds}  ${scoreList(scores)}  ${counted(scores.rows, 'row')}`);
  };
  const result = await crossValidate(rows.all, fit, { folds, stratifyBy, groupBy, timeCol, seed: job.seed, onFold });

  const baseline = Object.fromEntries(
    scalarScores(baselines[0]).map(([name]) => [name, spreadOf(baselines.map((each) => Number(each[name]))).mean]),
  );
  const table = Object.entries(result.mean).map(([name, mean]) => [
    `  ${name}`,
    ...[mean, result.deviation[name], baseline[name]].map((value) => (value === undefined ? '' : figure(value))),
  ]);
  const kind = isStratified ? ', stratified by class' : describeFolds(flags);
  printResult(flags, { ...result, baseline }, [
    `Scores on the held-out rows of ${folds} folds${kind}:`,
    ...aligned([['', 'mean', 'deviation', 'baseline'], ...table]),
    `The baseline always answers the ${task === 'regression' ? 'mean' : 'commonest class'} of a fold's training rows.`,
  ]);
}

function describeFolds({ groupBy, timeCol }: CrossValidateFlags): string {
  if (timeCol !== undefined) return `, each later in "${timeCol}" than its training rows`;
  return groupBy ? `, which keep each ${groupBy.map((column) => `"${column}"`).join(' and ')} together` : '';
}
