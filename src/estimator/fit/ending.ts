import { earliest, MaxEpoch } from '../../../triggers/index.ts';
import type { Trigger } from '../../../triggers/trigger.ts';
import type { FitOptions } from '../options.ts';
import type { Standing } from '../state.ts';
import type { Ledger } from './ledger.ts';

/** The triggers of which the first to fire ends this call. Marks the call as under way. */
export function beginCall(standing: Standing, options: FitOptions, resumed: boolean): Trigger[] {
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
      toString: () => `maxSeconds: ${maxSeconds}`,
    });
  }
  return triggers;
}

// Asking about more epochs than this would cost more than the estimate is worth.
const MOST_EPOCHS_FORESEEN = 10_000;

/** The step at which counting alone ends the fit, for the time left. It is found by asking the triggers about the future. */
export function lastIterationOf(endTriggers: readonly Trigger[], ledger: Ledger): number | undefined {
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
