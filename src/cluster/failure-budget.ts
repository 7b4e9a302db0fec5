/** Limits the number of recoveries within a sliding time window. */
export class FailureBudget {
  readonly #maxFailures: number;
  readonly #windowSeconds: number;
  readonly #uncharged = new Set<number>();
  readonly #refused = new Set<number>();
  #charges: number[] = [];

  constructor(maxFailures: number, windowSeconds: number) {
    this.#maxFailures = maxFailures;
    this.#windowSeconds = windowSeconds;
  }

  recordLoss(executorId: number): void {
    this.#uncharged.add(executorId);
  }

  /**
   * Whether work may recover from the loss of this executor. Every caller gets the same answer. Executors that went
   * down together, as on one pre-empted machine, count as one failure. One that left cleanly does not count.
   */
  allows(executorId: number, now = performance.now()): boolean {
    if (this.#uncharged.has(executorId)) {
      this.#charges = this.#charges.filter((time) => now - time < this.#windowSeconds * 1000);
      if (this.#charges.length < this.#maxFailures) this.#charges.push(now);
      else for (const id of this.#uncharged) this.#refused.add(id);
      this.#uncharged.clear();
    }
    return !this.#refused.has(executorId);
  }

  get explanation(): string {
    if (this.#maxFailures === 0) return 'Recovery is off, since maxFailures is 0.';
    return (
      `That is more than ${this.#maxFailures} failures in ${this.#windowSeconds} s. ` +
      'Check whether executors run out of memory, or raise `maxFailures`.'
    );
  }
}
