/**
 * Stops poor trials by successive halving. A trial is compared only with trials of a lower index, and waits for them to
 * catch up. So no decision depends on timing, and the earliest running trial never waits.
 */
import { EventEmitter, once } from 'node:events';

/** The median of fewer trials is too noisy. */
const MIN_PEERS = 3;

interface TrialHistory {
  /** Lower is better. */
  readonly costs: number[];
  end?: 'complete' | 'cut short';
}

const isRung = (reports: number): boolean => reports > 1 && Number.isInteger(Math.log2(reports));

const bestOf = (costs: readonly number[]): number =>
  costs.reduce((best, cost) => (Number.isNaN(cost) ? best : Math.min(best, cost)), Infinity);

export class EarlyStopper {
  readonly #histories: TrialHistory[] = [];
  readonly #changes = new EventEmitter().setMaxListeners(0);

  report(index: number, cost: number): void {
    this.#historyOf(index).costs.push(cost);
    this.#changes.emit('change');
  }

  end(index: number, how: TrialHistory['end']): void {
    this.#historyOf(index).end = how;
    this.#changes.emit('change');
  }

  /** After 2, 4, 8 and so on reports, a trial continues if its best is no worse than the median of earlier trials. */
  async mayContinue(index: number): Promise<boolean> {
    const { costs } = this.#historyOf(index);
    const [rung, best] = [costs.length, bestOf(costs)];
    if (!isRung(rung) || index < MIN_PEERS) return true;
    const earlier = Array.from({ length: index }, (_, each) => this.#historyOf(each));
    while (earlier.some((history) => !history.end && history.costs.length < rung)) await once(this.#changes, 'change');
    // A trial that completed before this rung counts with its best score.
    const peers = earlier
      .filter((history) => history.costs.length >= rung || (history.end === 'complete' && history.costs.length > 0))
      .map((history) => bestOf(history.costs.slice(0, rung)))
      .sort((a, b) => a - b);
    return peers.length < MIN_PEERS || best <= peers[Math.floor((peers.length - 1) / 2)];
  }

  #historyOf(index: number): TrialHistory {
    this.#histories[index] ??= { costs: [] };
    return this.#histories[index];
  }
}
