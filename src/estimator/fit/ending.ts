import { earliest, MaxEpoch } from '../../../triggers/index.ts';
import type { Trigger } from '../../../triggers/trigger.ts';
import type { Outlook } from '../../summary/events.ts';
import type { FitOptions } from '../options.ts';
import type { TrainingState } from '../state.ts';
import type { StepRecorder } from './step-recorder.ts';

/** Marks the fit as unfinished, and returns its end triggers. The first to fire ends the fit. */
export function beginCall(training: TrainingState, options: FitOptions, resumed: boolean): Trigger[] {
  const { endTrigger, maxSeconds, epochs = endTrigger || maxSeconds ? undefined : 1 } = options;
  // Rerunning a killed script must finish its fit, not add all its epochs to those already done.
  const interrupted = resumed && training.unfinished?.epochs === epochs ? training.unfinished : undefined;
  training.unfinished = interrupted ?? { epochs, lastEpoch: epochs && training.epoch + epochs };
  if (!interrupted) training.epochEnded = false;
  if (!resumed) training.fitStart = training.iteration;

  const triggers = endTrigger ? [endTrigger] : [];
  if (training.unfinished.lastEpoch) triggers.push(new MaxEpoch(training.unfinished.lastEpoch));
  if (maxSeconds) {
    const deadline = training.elapsedSeconds + maxSeconds;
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
  /** Becomes `History.endedBy`. Programs compare this string, so its wording must not change. */
  readonly endedBy: string;
  /** The rule that fired, worded for people. */
  readonly explanation: string;
  /** Stopped from outside, so a resume continues the fit. */
  readonly interrupted?: boolean;
}

/** Predicts when a fit will end, by evaluating its triggers on future progress. */
export function outlookOf(endTriggers: readonly Trigger[], recorder: StepRecorder, { callbacks }: FitOptions): Outlook {
  return {
    firstIteration: recorder.training.fitStart,
    lastIteration: lastIterationOf(endTriggers, recorder),
    secondsAllowed: secondsAllowedBy(endTriggers, recorder),
    // A callback is how tfjs stops early.
    mayEndSooner: callbacks !== undefined || endTriggers.some((trigger) => !trigger.isForeseeable),
  };
}

const MAX_SIMULATED_DEADLINES = 100;

function secondsAllowedBy(endTriggers: readonly Trigger[], recorder: StepRecorder): number | undefined {
  const now = { ...recorder.progress(), loss: undefined, validations: [] };
  let progress = now;
  // A custom trigger may postpone its horizon for ever.
  for (let asked = 0; asked < MAX_SIMULATED_DEADLINES; asked++) {
    const { elapsedSeconds = 0 } = earliest(endTriggers.map((trigger) => trigger.horizon(progress)));
    if (elapsedSeconds <= progress.elapsedSeconds) return undefined;
    progress = { ...now, elapsedSeconds };
    if (endTriggers.some((trigger) => trigger.fires(progress))) return elapsedSeconds - now.elapsedSeconds;
  }
  return undefined;
}

// Simulating more epochs than this would cost more than the estimate is worth.
const MAX_SIMULATED_EPOCHS = 10_000;

/** The step at which step and epoch counts alone end the fit. */
function lastIterationOf(endTriggers: readonly Trigger[], recorder: StepRecorder): number | undefined {
  let progress = { ...recorder.progress(), loss: undefined, validations: [] };
  let epochEnd = progress.iteration + recorder.stepsLeftInEpoch;
  for (let asked = 0; asked < MAX_SIMULATED_EPOCHS; asked++) {
    if (endTriggers.some((trigger) => trigger.fires(progress))) return progress.iteration;
    const horizon = earliest(endTriggers.map((trigger) => trigger.horizon(progress)));
    const iteration = Math.max(progress.iteration + 1, Math.min(epochEnd, horizon.iteration ?? Infinity));
    const epochEnded = iteration === epochEnd;
    progress = { ...progress, iteration, epochEnded, epoch: progress.epoch + Number(epochEnded) };
    if (epochEnded) epochEnd += recorder.stepsPerEpoch;
  }
  return undefined;
}
