import type { Horizon } from '../../../triggers/trigger.ts';

// Long enough that the round trip between blocks is lost in the noise, short enough for a lively progress bar.
const BLOCK_SECONDS = 0.25;
const MOST_GROWTH = 8;
// Under model averaging only a settled state can be a snapshot, so one is due at least this often.
const ROUNDS_PER_SETTLING = 64;

export interface BlockLength {
  readonly steps: number;
  readonly settle: boolean;
}

export interface Position {
  readonly iteration: number;
  readonly stepsLeftInEpoch: number;
  readonly elapsedSeconds: number;
}

/** Decides how many steps executors run before the driver looks again. No result depends on the clock's part in it. */
export class Pace {
  readonly #averageEvery: number | undefined;
  #steps = 1;
  #secondsPerStep = Infinity;

  constructor(averageEvery?: number) {
    this.#averageEvery = averageEvery;
  }

  next({ iteration, stepsLeftInEpoch, elapsedSeconds }: Position, horizon: Horizon): BlockLength {
    const toTrigger = Math.max(1, Math.min(stepsLeftInEpoch, (horizon.iteration ?? Infinity) - iteration));
    // Going half the way to a deadline each time lands on it, although step times vary.
    const toDeadline =
      horizon.elapsedSeconds === undefined
        ? Infinity
        : (horizon.elapsedSeconds - elapsedSeconds) / this.#secondsPerStep / 2;
    const byClock = Math.max(1, Math.floor(Math.min(this.#steps, toDeadline)));
    const round = this.#averageEvery;
    if (!round) return { steps: Math.min(toTrigger, byClock), settle: false };

    // A block ends with an average, so the clock may end one only where an average is due anyway.
    const toMultiple = (period: number, least: number): number =>
      Math.ceil((iteration + least) / period) * period - iteration;
    const toSettling = Math.min(toTrigger, toMultiple(round * ROUNDS_PER_SETTLING, 1));
    const watchesLoss = horizon.lossBelow !== undefined || horizon.lossAbove !== undefined;
    const steps = Math.min(toSettling, toMultiple(round, watchesLoss ? 1 : byClock));
    return { steps, settle: steps === toSettling };
  }

  record(steps: number, seconds: number): void {
    this.#secondsPerStep = seconds / steps;
    // A block that a trigger cut short is mostly round trip, and says little about a longer one.
    this.#steps = Math.min(BLOCK_SECONDS / this.#secondsPerStep, Math.max(this.#steps, steps * MOST_GROWTH));
  }
}
