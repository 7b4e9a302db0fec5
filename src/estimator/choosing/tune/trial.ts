/** One call of a search's objective. */
import { inspect } from 'node:util';
import type { Progress } from '../../../../triggers/trigger.ts';
import { lossBehind } from '../../../cluster/failure.ts';
import type { Action } from '../../actions/action.ts';
import type { EarlyStopper } from './early-stopper.ts';

/** The objective's second argument. */
export interface Trial {
  /** Counts from 0. */
  readonly index: number;
  /** Aborts when the search's time is up, or the search itself is aborted. */
  readonly signal: AbortSignal;
  /** Reports an intermediate score. Resolves to false when the trial should stop and return its score so far. */
  report(score: number): Promise<boolean>;
  /** An action for `fit` that reports this score at each validation, and ends the fit when told to. Default `'loss'`. */
  watch(metric?: string): Action;
}

export interface TrialResult<Params = Record<string, unknown>> {
  readonly index: number;
  readonly params: Params;
  /** `'stopped'` means stopped early for poor scores, and `'interrupted'` means out of time. */
  readonly state: 'complete' | 'stopped' | 'interrupted' | 'failed';
  /** What the objective returned, or NaN if it threw. */
  readonly score: number;
  readonly reports: readonly number[];
  /** Why it failed. */
  readonly error?: string;
}

export interface TrialRules {
  readonly stopper: EarlyStopper;
  readonly higherIsBetter: boolean;
  readonly stopEarly: boolean;
  readonly signal: AbortSignal;
}

/** A mistake in the program, which no other parameters would cure. */
class UsageError extends TypeError {}

export const costOf = (score: number, higherIsBetter: boolean): number => (higherIsBetter ? -score : score);

function requireNumber(score: unknown, requirement: string): asserts score is number {
  if (typeof score === 'number') return;
  throw new UsageError(
    `tune: ${requirement}, such as the loss from evaluate, but it is ${inspect(score, { depth: 0 })}.`,
  );
}

/** Rejects only when the whole search must end. `cause` is what a failed trial threw. */
export async function runTrial(
  objective: (trial: Trial) => number | Promise<number>,
  index: number,
  { stopper, higherIsBetter, stopEarly, signal }: TrialRules,
): Promise<Omit<TrialResult, 'params'> & { cause?: unknown }> {
  const reports: number[] = [];
  let state: TrialResult['state'] = 'complete';
  const report = async (score: number): Promise<boolean> => {
    requireNumber(score, 'a report must be a number');
    if (state !== 'complete') return false;
    reports.push(score);
    stopper.report(index, costOf(score, higherIsBetter));
    const isPoor = stopEarly && !(await stopper.mayContinue(index));
    // An abort cuts the earlier trials short too, so the comparison with them does not count.
    if (signal.aborted) state = 'interrupted';
    else if (isPoor) state = 'stopped';
    if (state === 'stopped') stopper.end(index, 'cut short');
    return state === 'complete';
  };
  const markInterrupted = (): void => {
    if (state === 'complete') state = 'interrupted';
  };
  const watch = (metric = 'loss'): Action => watching(metric, { higherIsBetter, signal }, report, markInterrupted);
  let usesSignal = false;
  const trial: Trial = {
    index,
    report,
    watch,
    get signal() {
      usesSignal = true;
      return signal;
    },
  };

  try {
    const score = await objective(trial);
    if (usesSignal && signal.aborted && state === 'complete') state = 'interrupted';
    requireNumber(score, 'the objective must return a number');
    if (!Number.isFinite(score)) throw new RangeError(`The score is ${score}.`);
    return { index, state, score, reports };
  } catch (cause) {
    state = signal.aborted ? 'interrupted' : 'failed';
    if (state === 'interrupted') return { index, state, score: Number.NaN, reports };
    if (cause instanceof UsageError || lossBehind(cause)) throw cause;
    const error = cause instanceof Error ? cause.message : String(cause);
    return { index, state, score: Number.NaN, reports, error, cause };
  }
}

/** The action also fires on an abort, since the next validation may be a long epoch away. */
function watching(
  metric: string,
  { higherIsBetter, signal }: Pick<TrialRules, 'higherIsBetter' | 'signal'>,
  report: Trial['report'],
  markInterrupted: () => void,
): Action {
  const wasValidated = ({ validations, iteration }: Progress): boolean => validations.at(-1)?.iteration === iteration;
  return {
    when: {
      scores: [metric],
      fires: (progress) => wasValidated(progress) || signal.aborted,
      horizon: () => ({}),
      toString: () => 'trial.watch()',
    },
    start(context) {
      if (context.higherIsBetter[metric] === higherIsBetter) return;
      throw new UsageError(`tune: to search by "${metric}", give \`higherIsBetter: ${!higherIsBetter}\`.`);
    },
    async run(context) {
      const { validations, stop } = context;
      if (!wasValidated(context)) markInterrupted();
      else if (await report(validations[validations.length - 1].scores[metric])) return;
      stop('the search');
    },
  };
}
