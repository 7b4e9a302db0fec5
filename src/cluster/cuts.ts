/** Long enough for the driver to notice by itself that one end has died, and for other reports to arrive. */
const REPORT_WINDOW_MS = 300;
const HISTORY_MS = 60_000;

interface Cut {
  readonly reporter: number;
  readonly peer: number;
  readonly time: number;
}

/** Decides which executor to evict when two can reach the driver but not each other. */
export class CutArbiter {
  readonly #isAlive: (id: number) => boolean;
  readonly #evict: (id: number, reason: string) => void;
  #reported: Cut[] = [];
  #history: Cut[] = [];

  constructor(isAlive: (id: number) => boolean, evict: (id: number, reason: string) => void) {
    this.#isAlive = isAlive;
    this.#evict = evict;
  }

  report(reporter: number, peer: number): void {
    if (this.#reported.length === 0) setTimeout(() => this.#decide(), REPORT_WINDOW_MS).unref();
    this.#reported.push({ reporter, peer, time: performance.now() });
  }

  /** Evicts the end that is cut off from more peers, so that one bad host cannot have all the others evicted. */
  #decide(): void {
    const bothAlive = (cut: Cut): boolean => this.#isAlive(cut.reporter) && this.#isAlive(cut.peer);
    const cuts = this.#reported.splice(0).filter(bothAlive);
    this.#history = [...this.#history.filter((cut) => performance.now() - cut.time < HISTORY_MS), ...cuts];
    const cutOffFrom = (id: number): number =>
      new Set(this.#history.flatMap(({ reporter, peer }) => (reporter === id ? [peer] : peer === id ? [reporter] : [])))
        .size;
    for (const cut of cuts) {
      if (!bothAlive(cut)) continue;
      const { reporter, peer } = cut;
      const [evicted, kept] = cutOffFrom(reporter) > cutOffFrom(peer) ? [reporter, peer] : [peer, reporter];
      this.#evict(evicted, `it was cut off from executor ${kept}`);
    }
  }
}
