/** Random search. Trials start in index order, several at once, and each trains on its own executor. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { type BaseCluster, driverOf } from '../../../cluster/base-cluster.ts';
import { checkOptions } from '../../../options/check.ts';
import { onOneExecutor } from '../../../training/executor-choice.ts';
import { Cleanup } from '../../fit/cleanup.ts';
import { fitSchema, instanceOf } from '../../schemas.ts';
import { EarlyStopper } from './early-stopper.ts';
import { Journal, type SearchSettings } from './journal.ts';
import { type ParamsOf, paramsAt, type SearchSpace, sizeOfSpace, spaceSchema } from './space.ts';
import { costOf, runTrial, type Trial, type TrialResult } from './trial.ts';

export interface TuneOptions<Space extends SearchSpace = SearchSpace> {
  readonly space: Space;
  /** How many to run, counting those before a resume. Default 20, unless `maxSeconds` is given. */
  readonly trials?: number;
  /** After this long, no new trial starts, and running trials are told to end. */
  readonly maxSeconds?: number;
  /** Default false: the lowest score wins. */
  readonly higherIsBetter?: boolean;
  /** Fixes the parameters of each trial. Default 0. */
  readonly seed?: number;
  /** Default true: a trial whose reports lag behind those of earlier trials is told to end. */
  readonly stopEarly?: boolean;
  /** The cluster that holds the trials' data. */
  readonly cluster?: BaseCluster;
  /** Trials at once, each on one executor. Default: the number of executors. With 1, each trial uses them all. */
  readonly concurrency?: number;
  /** Where each trial is recorded as it ends. */
  readonly dir?: string;
  /** Continues the search in `dir`, if there is one. */
  readonly resume?: boolean;
  /** Tells the trials to end, and then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
  /** Called as each trial ends. */
  readonly onTrial?: (trial: TrialResult<ParamsOf<Space>>) => unknown;
}

export interface TuneResult<Params = Record<string, unknown>> {
  readonly best: TrialResult<Params>;
  /** In the order of their index. */
  readonly trials: readonly TrialResult<Params>[];
}

const DEFAULT_TRIALS = 20;
const MAX_TRIALS = 10_000;
/** When this many trials fail before any succeeds, the parameters are not the cause. */
const MAX_FIRST_FAILURES = 10;
/** `setTimeout` fires at once for a delay much longer than this. */
const MAX_SECONDS = 2_000_000;

const callable = instanceOf((value) => typeof value === 'function', 'a function');

const tuneSchema = fitSchema.pick({ cluster: true, resume: true, signal: true }).extend({
  space: spaceSchema,
  trials: z.int().min(1).max(MAX_TRIALS).optional(),
  maxSeconds: z.number().positive().max(MAX_SECONDS).optional(),
  higherIsBetter: z.boolean().optional(),
  seed: z.int().min(0).optional(),
  stopEarly: z.boolean().optional(),
  concurrency: z.int().min(1).max(MAX_TRIALS).optional(),
  dir: z.string().min(1).optional(),
  onTrial: callable.optional(),
});

/** Searches `space` for the parameters with which `objective` returns the best score. */
export async function tune<const Space extends SearchSpace>(
  objective: (params: ParamsOf<Space>, trial: Trial) => number | Promise<number>,
  options: TuneOptions<Space>,
): Promise<TuneResult<ParamsOf<Space>>> {
  checkOptions('tune', z.object({ objective: callable }), { objective });
  checkOptions('tune', tuneSchema, options);
  const { space, seed = 0, higherIsBetter = false, stopEarly = true, dir, resume = false, maxSeconds } = options;
  if (resume && dir === undefined) throw new TypeError('tune: "resume" needs the folder of the search. Pass `dir`.');
  options.signal?.throwIfAborted();
  const settings = { space, seed, higherIsBetter, stopEarly };
  return Cleanup.after(async (cleanup) => {
    const ending = new AbortController();
    if (maxSeconds !== undefined) {
      const timer = setTimeout(() => ending.abort(new Error("The search's time is up.")), 1000 * maxSeconds);
      cleanup.add(() => clearTimeout(timer));
    }
    const journal = dir === undefined ? undefined : await Journal.open(dir, settings, resume);
    if (journal) cleanup.add(() => journal.close());
    const trials = await runTrials(
      objective as Objective,
      settings,
      options as unknown as TuneOptions,
      journal,
      ending,
    );
    options.signal?.throwIfAborted();
    return { best: bestOf(trials, higherIsBetter), trials } as TuneResult<ParamsOf<Space>>;
  });
}

type Objective = (params: Record<string, unknown>, trial: Trial) => number | Promise<number>;

async function runTrials(
  objective: Objective,
  settings: SearchSettings,
  options: TuneOptions,
  journal: Journal | undefined,
  ending: AbortController,
): Promise<TrialResult[]> {
  const { space, seed, higherIsBetter } = settings;
  const { trials = options.maxSeconds === undefined ? DEFAULT_TRIALS : MAX_TRIALS } = options;
  const { concurrency = (await driverOf(options.cluster)).members.length } = options;
  const signal = AbortSignal.any([ending.signal, ...(options.signal ? [options.signal] : [])]);
  const stopper = new EarlyStopper();
  const results: TrialResult[] = [];
  const enter = (result: TrialResult): void => {
    results.push(result);
    stopper.end(result.index, result.state === 'complete' ? 'complete' : 'cut short');
  };

  const pending: number[] = [];
  for (let index = 0; index < Math.min(trials, sizeOfSpace(space)); index++) {
    const finished = journal?.finished(index);
    for (const score of finished?.reports ?? []) stopper.report(index, costOf(score, higherIsBetter));
    if (finished) enter(finished);
    else pending.push(index);
  }

  let firstError: unknown;
  const haveAllFailed = (): boolean => results.length > 0 && results.every(({ state }) => state === 'failed');
  const attempt = async (index: number): Promise<void> => {
    const withParams = (trial: Trial): number | Promise<number> => objective(paramsAt(space, seed, index), trial);
    const { cause, ...outcome } = await runTrial(withParams, index, { ...settings, stopper, signal });
    const result = { ...outcome, params: paramsAt(space, seed, index) };
    firstError ??= cause;
    enter(result);
    await journal?.add(result);
    await options.onTrial?.(result as TrialResult<ParamsOf<SearchSpace>>);
    if (results.length >= MAX_FIRST_FAILURES && haveAllFailed()) throw firstError;
  };
  const work = async (): Promise<void> => {
    while (pending.length > 0 && !signal.aborted) {
      const index = pending.shift() as number;
      await attempt(index).catch((error: unknown) => {
        ending.abort(error);
        // Later trials may be waiting for this one.
        stopper.end(index, 'cut short');
        throw error;
      });
      // Yield to the event loop, or a synchronous objective would keep the timer from ending the search.
      await nextTurn();
    }
  };
  const lanes = Array.from({ length: concurrency }, (_, lane) =>
    concurrency > 1 ? onOneExecutor(lane, work) : work(),
  );
  for (const lane of await Promise.allSettled(lanes)) if (lane.status === 'rejected') throw lane.reason;
  if (haveAllFailed()) throw firstError;
  return results.sort((a, b) => a.index - b.index);
}

/** Ties go to the earliest trial. A trial that was cut short wins only if none is complete. */
function bestOf(trials: readonly TrialResult[], higherIsBetter: boolean): TrialResult {
  const complete = trials.filter(({ state }) => state === 'complete');
  const [best] = (complete.length > 0 ? complete : trials.filter(({ score }) => Number.isFinite(score))).sort((a, b) =>
    costOf(a.score - b.score, higherIsBetter),
  );
  if (best) return best;
  throw new Error(
    'tune: the time was up before any trial gave a score. Raise `maxSeconds`, or make the trials shorter.',
  );
}
