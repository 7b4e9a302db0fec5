/** Less work than this is not worth a snapshot. Blocks aim at a little more, so a small model gets one after each. */
const MIN_WORK_SECONDS = 0.15;
/** The limit that keeps a replay short, even if a large model's snapshots then exceed their share of the time. */
const MAX_WORK_SECONDS = 60;
/** The minimum ratio of work to snapshot cost. It overrides the limit above, so that training keeps moving. */
const MIN_WORK_PER_SNAPSHOT = 5;
const COSTS_REMEMBERED = 5;

/** Decides when to take a snapshot, by comparing its cost with the work that a loss would undo. */
export class SnapshotTimer {
  readonly #costs: number[] = [];
  readonly #workPerSnapshot: number;
  #workSeconds = 0;

  /** A snapshot is due once the work since the last one reaches `workPerSnapshot` times its cost. */
  constructor(workPerSnapshot: number) {
    this.#workPerSnapshot = workPerSnapshot;
  }

  addWork(seconds: number): void {
    this.#workSeconds += seconds;
  }

  addCost(seconds: number): void {
    if (this.#costs.push(seconds) > COSTS_REMEMBERED) this.#costs.shift();
  }

  restart(): void {
    this.#workSeconds = 0;
  }

  get isDue(): boolean {
    // The median, so that one slow transfer does not put off the next for long.
    const cost = this.#costs.toSorted((a, b) => a - b)[Math.floor((this.#costs.length - 1) / 2)] ?? 0;
    const bounded = Math.min(this.#workPerSnapshot * cost, MAX_WORK_SECONDS);
    return this.#workSeconds >= Math.max(bounded, MIN_WORK_SECONDS, MIN_WORK_PER_SNAPSHOT * cost);
  }
}
