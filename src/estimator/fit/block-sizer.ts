import type { Horizon } from '../../../triggers/trigger.ts';
import type { Aggregation, BlockLength } from '../../training/aggregation/contract.ts';

// Long enough that the round trip between blocks is lost in the noise, short enough for a lively progress bar.
const BLOCK_SECONDS = 0.25;
const MOST_GROWTH = 8;

export interface BlockStart {
  readonly iteration: number;
  readonly stepsLeftInEpoch: number;
  readonly elapsedSeconds: number;
}

/** Decides how many steps executors run before the driver looks again. No result depends on the clock's part in it. */
export class BlockSizer {
  readonly #aggregation: Aggregation;
  #steps = 1;
  #secondsPerStep = Infinity;

  constructor(aggregation: Aggregation) {
    this.#aggregation = aggregation;
  }

  next({ iteration, stepsLeftInEpoch, elapsedSeconds }: BlockStart, horizon: Horizon): BlockLength {
    const toTrigger = Math.max(1, Math.min(stepsLeftInEpoch, (horizon.iteration ?? Infinity) - iteration));
    // Going half the way to a deadline each time lands on it, although step times vary.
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
    // A block that a trigger cut short is mostly round trip, and says little about a longer one.
    this.#steps = Math.min(BLOCK_SECONDS / this.#secondsPerStep, Math.max(this.#steps, steps * MOST_GROWTH));
  }
}
