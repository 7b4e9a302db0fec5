/** Releases resources in reverse order when some work ends. Node 20 has no `AsyncDisposableStack`. */
export class Cleanup {
  readonly #steps: (() => unknown)[] = [];

  /** Every cleanup step runs. A step's error is thrown only if the work itself succeeded. */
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
