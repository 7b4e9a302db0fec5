import { setImmediate as nextTurn } from 'node:timers/promises';

const MS_BETWEEN_TURNS = 50;

/**
 * Generated code runs synchronously and its promises resolve at once, so a loop of steps would never yield to the event
 * loop, and the executor would miss aborts and signals.
 */
export class EventLoopTurns {
  readonly #signal: AbortSignal;
  #dueAt = performance.now() + MS_BETWEEN_TURNS;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  get isDue(): boolean {
    return performance.now() > this.#dueAt;
  }

  /** Rejects when the task has been aborted. */
  async take(): Promise<void> {
    await nextTurn();
    this.#signal.throwIfAborted();
    this.#dueAt = performance.now() + MS_BETWEEN_TURNS;
  }
}
