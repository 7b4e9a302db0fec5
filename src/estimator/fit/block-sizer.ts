import type { Horizon, Progress } from '../../../triggers/trigger.ts';
import type { Aggregation, BlockLength } from '../../training/aggregation/contract.ts';

// Long enough to hide the round trip between blocks, and short enough for a responsive progress bar.
const BLOCK_SECONDS = 0.25;
const MAX_GROWTH = 8;

/** Decides how many steps executors run before reporting to the driver. Its use of the clock affects no result. */
export class BlockSizer {
  readonly #aggregation: Aggregation;
  #steps = 1;
  #secondsPerStep = Infinity;

  constructor(aggregation: Aggregation) {
    this.#aggregation = aggregation;
  }

  next({ iteration, elapsedSeconds }: Progress, stepsLeftInEpoch: number, horizon: Horizon): BlockLength {
    const toTrigger = Math.max(1, Math.min(stepsLeftInEpoch, (horizon.iteration ?? Infinity) - iteration));
    // Covering half the remaining time with each block converges on the deadline, although step times vary.
    const toDeadline =
      horizon.elapsedSeconds === undefined
        ? Infinity
        : (horizon.elapsedSeconds - elapsedSeconds) / this.#secondsPerStep / 2;
    const byClock = Math.max(1, Math.floor(Math.min(this.#steps, toDeadline)));
    const watchesLoss = horizon.lossBelow !== undefined || horizon.lossAbove !== undefined;
    return this.#aggregation.blockLength({ iteration, toTrigger, byClock, watchesLoss });
  }

  record(steps: number, seconds: number): void {
    this.#secondsPerStep = seconds / steps;
    // A block that a trigger cut short is mostly round trip, so its timing says little about a longer one.
    this.#steps = Math.min(BLOCK_SECONDS / this.#secondsPerStep, Math.max(this.#steps, steps * MAX_GROWTH));
  }
}
