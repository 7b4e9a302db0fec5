export type Phase = 'data' | 'compute' | 'exchange' | 'update';

/** In microseconds since the Unix epoch. */
export interface PhaseSpan {
  readonly iteration: number;
  readonly phase: Phase;
  readonly start: number;
  readonly duration: number;
}

/** Attributes an executor's time to the phases of a step. */
export class Stopwatch {
  readonly seconds: Record<Phase, number> = { data: 0, compute: 0, exchange: 0, update: 0 };
  readonly spans: PhaseSpan[] = [];
  /** While set, each lap is also kept as a span of this step. */
  tracedIteration: number | undefined;
  #since = performance.now();

  /** Adds the time since the last lap to `phase`. */
  lap(phase: Phase): void {
    const now = performance.now();
    this.seconds[phase] += (now - this.#since) / 1000;
    if (this.tracedIteration !== undefined) {
      const start = (performance.timeOrigin + this.#since) * 1000;
      this.spans.push({ iteration: this.tracedIteration, phase, start, duration: (now - this.#since) * 1000 });
    }
    this.#since = now;
  }
}
