import type { ExecutorName, StepsEvent } from './events.ts';
import { executorName } from './wording.ts';

const WINDOW_SECONDS = 2;
const WINDOWS_IN_A_ROW = 5;
const SLOW_FACTOR = 1.5;

interface Work {
  readonly executor: ExecutorName;
  rows: number;
  seconds: number;
}

/** Finds executors that keep the others waiting for ten seconds in a row. */
export class Stragglers {
  #window = new Map<number, Work>();
  #seconds = 0;
  readonly #streaks = new Map<number, number>();
  readonly #reported = new Set<number>();

  isSlow(id: number): boolean {
    return (this.#streaks.get(id) ?? 0) >= WINDOWS_IN_A_ROW;
  }

  /** Returns a message for each executor that is found slow for the first time. */
  add(event: StepsEvent): string[] {
    for (const { rows, time, id, host, pid } of event.executors) {
      const work = this.#window.get(id) ?? { executor: { id, host, pid }, rows: 0, seconds: 0 };
      work.rows += rows;
      work.seconds += time.compute;
      this.#window.set(id, work);
    }
    this.#seconds += event.seconds;
    return this.#seconds < WINDOW_SECONDS ? [] : this.#closeWindow();
  }

  #closeWindow(): string[] {
    const busy = [...this.#window.values()].filter(({ rows, seconds }) => rows > 0 && seconds > 0);
    this.#window = new Map();
    this.#seconds = 0;
    if (busy.length < 2) return [];
    const found: string[] = [];
    for (const work of busy) {
      const { executor } = work;
      const peers = busy.filter((peer) => peer !== work);
      const factor = work.seconds / work.rows / median(peers.map(({ seconds, rows }) => seconds / rows));
      // A small share of the batch costs more for each row, but keeps nobody waiting.
      const slow = factor >= SLOW_FACTOR && work.seconds > median(peers.map(({ seconds }) => seconds));
      this.#streaks.set(executor.id, slow ? (this.#streaks.get(executor.id) ?? 0) + 1 : 0);
      if (this.isSlow(executor.id) && !this.#reported.has(executor.id)) {
        this.#reported.add(executor.id);
        found.push(describeStraggler(executor, factor));
      }
    }
    return found;
  }
}

/** `factor` is the executor's compute time for a row, divided by the median of the others'. */
function describeStraggler(executor: ExecutorName, factor: number): string {
  return (
    `${executorName(executor)} is slow: it takes ${factor.toFixed(1)} times as long for a row as its peers, ` +
    'and every step waits for it. Look for other work on that machine, or run without it.'
  );
}

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
