import { earliest, MaxEpoch } from '../../../triggers/index.ts';
import type { Trigger } from '../../../triggers/trigger.ts';
import type { Outlook } from '../../summary/events.ts';
import type { FitOptions } from '../options.ts';
import type { TrainingState } from '../state.ts';
import type { StepRecorder } from './step-recorder.ts';

/** The triggers of which the first to fire ends this call. Marks the call as under way. */
export function beginCall(standing: TrainingState, options: FitOptions, resumed: boolean): Trigger[] {
  const { endTrigger, maxSeconds, epochs = endTrigger || maxSeconds ? undefined : 1 } = options;
  // Running a killed script again must finish its fit, and not add all its epochs to those already done.
  const interrupted = resumed && standing.unfinished?.epochs === epochs ? standing.unfinished : undefined;
  standing.unfinished = interrupted ?? { epochs, lastEpoch: epochs && standing.epoch + epochs };
  if (!interrupted) standing.epochEnded = false;
  if (!resumed) standing.fitStart = standing.iteration;

  const triggers = endTrigger ? [endTrigger] : [];
  if (standing.unfinished.lastEpoch) triggers.push(new MaxEpoch(standing.unfinished.lastEpoch));
  if (maxSeconds) {
    const deadline = standing.elapsedSeconds + maxSeconds;
    triggers.push({
      fires: ({ elapsedSeconds }) => elapsedSeconds >= deadline,
      horizon: () => ({ elapsedSeconds: deadline }),
      isForeseeable: true,
      explainFiring: () => `reached the time limit of ${Number(maxSeconds.toFixed(2))} s`,
      toString: () => `maxSeconds: ${maxSeconds}`,
    });
  }
  return triggers;
}

/** Why a fit ends. */
export interface Ending {
  /** As `History` has it. Programs compare this, so its wording stays. */
  readonly endedBy: string;
  /** For people: the rule that fired, in words. */
  readonly explanation: string;
  /** Stopped from outside, so that a resume goes on with it. */
  readonly interrupted?: boolean;
}

/** What is known in advance of a fit's end. It is found by asking the triggers about the future. */
export function outlookOf(endTriggers: readonly Trigger[], ledger: StepRecorder, { callbacks }: FitOptions): Outlook {
  return {
    firstIteration: ledger.standing.fitStart,
    lastIteration: lastIterationOf(endTriggers, ledger),
    secondsAllowed: secondsAllowedBy(endTriggers, ledger),
    // A callback is how tfjs stops early.
    mayEndSooner: callbacks !== undefined || endTriggers.some((trigger) => !trigger.isForeseeable),
  };
}

const MOST_DEADLINES_FORESEEN = 100;

function secondsAllowedBy(endTriggers: readonly Trigger[], ledger: StepRecorder): number | undefined {
  const now = { ...ledger.progress(), loss: undefined, validations: [] };
  let progress = now;
  // A custom trigger may put its horizon off for ever.
  for (let asked = 0; asked < MOST_DEADLINES_FORESEEN; asked++) {
    const { elapsedSeconds = 0 } = earliest(endTriggers.map((trigger) => trigger.horizon(progress)));
    if (elapsedSeconds <= progress.elapsedSeconds) return undefined;
    progress = { ...now, elapsedSeconds };
    if (endTriggers.some((trigger) => trigger.fires(progress))) return elapsedSeconds - now.elapsedSeconds;
  }
  return undefined;
}

// Asking about more epochs than this would cost more than the estimate is worth.
const MOST_EPOCHS_FORESEEN = 10_000;

/** The step at which counting alone ends the fit. */
function lastIterationOf(endTriggers: readonly Trigger[], ledger: StepRecorder): number | undefined {
  let progress = { ...ledger.progress(), loss: undefined, validations: [] };
  let epochEnd = progress.iteration + ledger.stepsLeftInEpoch;
  for (let asked = 0; asked < MOST_EPOCHS_FORESEEN; asked++) {
    if (endTriggers.some((trigger) => trigger.fires(progress))) return progress.iteration;
    const horizon = earliest(endTriggers.map((trigger) => trigger.horizon(progress)));
    const iteration = Math.max(progress.iteration + 1, Math.min(epochEnd, horizon.iteration ?? Infinity));
    const epochEnded = iteration === epochEnd;
    progress = { ...progress, iteration, epochEnded, epoch: progress.epoch + Number(epochEnded) };
    if (epochEnded) epochEnd += ledger.stepsPerEpoch;
  }
  return undefined;
}
