import { isDeepStrictEqual } from 'node:util';
import { SEARCH_FILE } from '../../estimator/choosing/tune/journal.ts';
import { paramsAt, type SearchSpace, sizeOfSpace } from '../../estimator/choosing/tune/space.ts';
import { type Cluster, type Trial, type TrialResult, tune } from '../../index.ts';
import { exists, join, replaceFile, stat } from '../../storage/index.ts';
import { figure } from '../../summary/wording.ts';
import { counted } from '../../wording/numbers.ts';
import { inTermsOfFlags, stoppable } from '../failure.ts';
import { withCluster } from '../job/clusters.ts';
import { jobText, readJobFile } from '../job/file.ts';
import { JOB_VERSION, type Job } from '../job/format.ts';
import { type JobFlags, JobSources } from '../job/sources.ts';
import { type Base, describeParams, jobWith, readSpace } from '../job/space.ts';
import { aligned, type OutputFlags, printResult, say, shortPath } from '../output.ts';
import { describeData } from '../training/announce.ts';
import { describeScoredRows, type JobRows, readRows } from '../training/data.ts';
import { type CompleteJob, completeJob, validateJob } from '../training/job.ts';
import { fitOnRows, withEstimatorOn } from '../training/on-rows.ts';
import { dropWarning, showFittingWarning } from '../warnings.ts';

interface TuneFlags extends JobFlags, OutputFlags {
  readonly out: string;
  readonly space: string;
  readonly trials?: number;
  readonly maxSeconds?: number;
  readonly stopEarly: boolean;
}

interface Goal {
  readonly metric: string;
  readonly higherIsBetter: boolean;
  /** Which rows are scored. */
  readonly scoredOn: string;
}

/** A trial trains on one executor, so each core gets an executor, however small the data is. */
const ONE_EXECUTOR_PER_CORE = { local: { threads: 1 } };
const TRIALS_SHOWN = 5;

export function tuneJob(paths: string[], flags: TuneFlags): Promise<void> {
  // These two flags apply to the search, not to each trial.
  const { maxSeconds: _seconds, resume, ...jobFlags } = flags;
  return JobSources.use(paths, jobFlags, async (given) => {
    const job = validateJob(completeJob(given));
    const base = { job: given, flags };
    const space = await readSpace(flags.space, base);
    await refuseOtherSearch(job.out, given, resume);
    await withCluster(job.cluster ?? ONE_EXECUTOR_PER_CORE, (cluster) => searchOn(cluster, base, space, flags));
  });
}

async function searchOn(cluster: Cluster, base: Base, space: SearchSpace, flags: TuneFlags): Promise<void> {
  const { trials, maxSeconds, stopEarly, resume } = flags;
  const { out, seed } = completeJob(base.job);
  const jobOf = (params: Record<string, unknown>): CompleteJob => completeJob(jobWith(base, params));
  const first = jobOf(paramsAt(space, seed, 0));
  const rows = await readRows(first, cluster, { ...flags, resume: false });
  const { metric, higherIsBetter, scoredOn } = await announce(first, rows, flags);
  await saveJob(out, SEARCH_FILES.base, base.job);

  const objective = async (params: Record<string, unknown>, trial: Trial): Promise<number> => {
    const call = { onWarning: dropWarning, actions: [trial.watch(metric)] };
    const { estimator, scores } = await fitOnRows(jobOf(params), rows, call);
    estimator.getModel().dispose();
    return scores[metric];
  };
  const onTrial = (trial: TrialResult): void => say(flags, describeTrial(trial, metric));
  const options = { space, seed, trials, maxSeconds, higherIsBetter, stopEarly, cluster, dir: out, resume, onTrial };
  const result = await stoppable('Stopped. To go on, add --resume to the same command.', (signal) =>
    tune(objective, { ...options, signal }),
  );

  const path = await saveJob(out, SEARCH_FILES.best, jobWith(base, result.best.params));
  const { best, trials: all } = result;
  const others = all
    .filter((trial) => trial !== best && trial.state === 'complete')
    .sort((a, b) => (higherIsBetter ? b.score - a.score : a.score - b.score));
  const table = [best, ...others]
    .slice(0, TRIALS_SHOWN)
    .map(({ index, score, params }) => [`  ${index}`, figure(score), describeParams(params)]);
  printResult(flags, { metric, ...result, job: path }, [
    `The best of ${counted(all.length, 'trial')} (${describeStates(all)}), on ${scoredOn}:`,
    ...aligned([['  trial', metric, 'parameters'], ...table], 3),
    ...(all.length === sizeOfSpace(space) ? ['That is every combination in the space.'] : []),
    ...(best.state === 'complete' ? [] : ['No trial ran to its end. Go on with --resume and more --max-seconds.']),
    'The best trial was chosen on these rows, so its score is optimistic.',
    `Train it with: shardfit train --config ${shortPath(path)} --out FOLDER`,
  ]);
}

/** Sets up one trial without training it, so that problems with the data are reported once, before the search. */
function announce(job: CompleteJob, rows: JobRows, flags: TuneFlags): Promise<Goal> {
  return withEstimatorOn(job, rows, showFittingWarning, async ({ estimator, objects }, data) => {
    estimator.getModel().dispose();
    if (!data.validation) {
      throw new Error('Trials are compared on validation rows, and there are none. Give --validation-split above 0.');
    }
    const metric = job.training?.bestBy ?? 'loss';
    const higherIsBetter = objects.metrics.find(({ name }) => name === metric)?.higherIsBetter ?? false;
    const model = job.ensemble ? 'the default ensemble' : 'a plain network';
    say(
      flags,
      ...(await describeData(data)),
      `Search    ${model}, for the ${higherIsBetter ? 'highest' : 'lowest'} ${metric}`,
    );
    return { metric, higherIsBetter, scoredOn: describeScoredRows(data, await data.validation.count()) };
  });
}

/** What `tune` leaves in its folder, beside the library's record of the trials. */
const SEARCH_FILES = { base: 'job.searched.yaml', best: 'best.yaml' } as const;

/** The library cannot tell that a resumed search would train something else, so the job is compared here. */
export async function refuseOtherSearch(out: string, job: Job, resume: boolean | undefined): Promise<void> {
  if ((await stat(out))?.kind === 'file') throw new Error(`${out} is a file. --out takes a folder.`);
  if (!(await exists(join(out, SEARCH_FILE)))) {
    if (!(await exists(join(out, SEARCH_FILES.best)))) return;
    throw new Error(`${out} holds a ${SEARCH_FILES.best} that tune did not write. Give another --out.`);
  }
  if (!resume) throw new Error(`${out} holds an earlier search. Give another --out, or --resume to continue it.`);
  const path = join(out, SEARCH_FILES.base);
  const [before, now] = [(await readJobFile(path)).job, job].map(comparedKeysOf);
  const other = Object.keys({ ...before, ...now }).find((key) => !isDeepStrictEqual(before[key], now[key]));
  if (other === undefined) return;
  throw new Error(`The search in ${out} began with another "${other}". Give --config ${path}, or another --out.`);
}

/** Omits `out`, so that training from the file cannot write into the search's folder by accident. */
async function saveJob(folder: string, name: string, { out: _out, ...job }: Job): Promise<string> {
  const path = join(folder, name);
  await replaceFile(path, jobText({ version: JOB_VERSION, ...job }));
  return path;
}

function comparedKeysOf({ out: _out, cluster: _cluster, version: _version, ...job }: Job): Record<string, unknown> {
  return job;
}

function describeTrial({ index, params, state, score, error }: TrialResult, metric: string): string {
  const outcome = Number.isNaN(score) ? state : `${metric} ${figure(score)}${state === 'complete' ? '' : `, ${state}`}`;
  return `Trial ${index}  ${outcome}  ${describeParams(params)}${error ? `: ${inTermsOfFlags(error)}` : ''}`;
}

function describeStates(trials: readonly TrialResult[]): string {
  const wordings = { complete: 'complete', stopped: 'stopped early', interrupted: 'out of time', failed: 'failed' };
  return Object.entries(wordings)
    .map(([name, wording]) => [trials.filter(({ state }) => state === name).length, wording])
    .filter(([count]) => count !== 0)
    .map((parts) => parts.join(' '))
    .join(', ');
}
