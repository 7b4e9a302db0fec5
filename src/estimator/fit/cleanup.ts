/** What to let go of when a piece of work ends, last taken first. Node 20 has no `AsyncDisposableStack`. */
export class Cleanup {
  readonly #steps: (() => unknown)[] = [];

  /** Every step runs. A step's failure is thrown only when it would not hide the work's own. */
  static async after<Result>(work: (cleanup: Cleanup) => Promise<Result>): Promise<Result> {
    const cleanup = new Cleanup();
    const [outcome] = await Promise.allSettled([work(cleanup)]);
    const failures: unknown[] = [];
    for (const step of cleanup.#steps.reverse()) {
      await Promise.resolve()
        .then(step)
        .catch((error: unknown) => failures.push(error));
    }
    if (outcome.status === 'rejected') throw outcome.reason;
    if (failures.length > 0) throw failures[0];
    return outcome.value;
  }

  add(step: () => unknown): void {
    this.#steps.push(step);
  }
}
