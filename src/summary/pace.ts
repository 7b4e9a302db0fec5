import type { StartEvent, StepsEvent } from './events.ts';

/** The time constant of the moving average: steps this old count about a third as much as the latest. */
const DECAY_SECONDS = 10;

/** How fast a fit is going and how far it has come. */
export class Pace {
  readonly #start: StartEvent;
  #latest?: StepsEvent;
  readonly #startedAt = performance.now();
  #latestAt = this.#startedAt;
  #recent = { rows: 0, steps: 0, stepSeconds: 0, wallSeconds: 0 };

  constructor(start: StartEvent) {
    this.#start = start;
  }

  add(event: StepsEvent): void {
    const now = performance.now();
    // The wait for the first block includes compilation, which happens only once.
    const wallSeconds = this.#latest ? Math.max(event.seconds, (now - this.#latestAt) / 1000) : event.seconds;
    const kept = Math.exp(-wallSeconds / DECAY_SECONDS);
    const recent = this.#recent;
    recent.rows = recent.rows * kept + event.rows;
    recent.steps = recent.steps * kept + event.losses.length;
    recent.stepSeconds = recent.stepSeconds * kept + event.seconds;
    recent.wallSeconds = recent.wallSeconds * kept + wallSeconds;
    this.#latest = event;
    this.#latestAt = now;
  }

  get iteration(): number {
    return (this.#latest ?? this.#start).iteration;
  }

  /** The epoch in which the fit ends at the latest, counted from 1. */
  get lastEpoch(): number | undefined {
    const { lastIteration, iteration, epoch, stepsPerEpoch } = this.#start;
    if (lastIteration === undefined) return undefined;
    // A resumed fit may start mid-epoch. After fits on other data the offset is unknown, so assume 0.
    const stepsDone = iteration - epoch * stepsPerEpoch;
    const intoEpoch = stepsDone > 0 && stepsDone < stepsPerEpoch ? stepsDone : 0;
    return epoch + Math.ceil((lastIteration - iteration + intoEpoch) / stepsPerEpoch);
  }

  /** Whether the fit may end before `lastEpoch`. */
  get mayEndBeforeLastEpoch(): boolean {
    return this.mayEndSooner || this.#start.secondsAllowed !== undefined;
  }

  /** Whether the fit may end before `secondsLeft` are up. */
  get mayEndSooner(): boolean {
    return this.#start.mayEndSooner === true;
  }

  /** The fraction of the whole fit that is done, including steps before a resume, if its end is known. */
  get share(): number | undefined {
    const { iteration, firstIteration = iteration, lastIteration = Infinity } = this.#start;
    const end = Math.min(lastIteration, this.iteration + (this.#stepsInTime ?? Infinity));
    if (end === Infinity) return undefined;
    return Math.min(1, (this.iteration - firstIteration) / Math.max(1, end - firstIteration));
  }

  get rowsPerSecond(): number | undefined {
    const { rows, stepSeconds } = this.#recent;
    return stepSeconds > 0 ? rows / stepSeconds : undefined;
  }

  /** The time to the last step or the time limit, whichever comes first, including validation and checkpoints. */
  get secondsLeft(): number | undefined {
    const { lastIteration = Infinity } = this.#start;
    const { steps, wallSeconds } = this.#recent;
    const toLastStep = wallSeconds > 0 ? (Math.max(0, lastIteration - this.iteration) * wallSeconds) / steps : Infinity;
    const seconds = Math.min(toLastStep, this.#secondsToLimit);
    return steps === 0 || seconds === Infinity ? undefined : seconds;
  }

  get #secondsToLimit(): number {
    const { secondsAllowed = Infinity } = this.#start;
    return Math.max(0, secondsAllowed - (performance.now() - this.#startedAt) / 1000);
  }

  /** How many more steps the time limit leaves room for. */
  get #stepsInTime(): number | undefined {
    const { steps, wallSeconds } = this.#recent;
    return wallSeconds > 0 ? (this.#secondsToLimit * steps) / wallSeconds : undefined;
  }
}
