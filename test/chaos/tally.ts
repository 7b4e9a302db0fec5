import type { Fit } from './fit.ts';
import { type Landed, MOMENTS } from './saboteur.ts';
import { KINDS, TRANSPORTS, type Transport } from './scenario.ts';

type Entry = Landed & { readonly transport: Transport };

/** The faults of the fits that passed. */
export class Tally {
  readonly #entries: Entry[] = [];
  readonly #fits = { held: 0, elastic: 0 };
  #largestGap = 0;

  add(transport: Transport, { landed, heldUntil }: Fit, gap: number) {
    this.#entries.push(...landed.map((fault) => ({ ...fault, transport })));
    this.#fits[heldUntil === Infinity ? 'held' : 'elastic']++;
    this.#largestGap = Math.max(this.#largestGap, gap);
  }

  /** Faults outside the fit, as while reading or predicting, count only when they are asked for. */
  count({ kind, transport, moment }: Partial<Entry> = {}) {
    return this.#entries.filter(
      (entry) =>
        entry.kind === (kind ?? entry.kind) &&
        entry.transport === (transport ?? entry.transport) &&
        (moment ? entry.moment === moment : entry.moment !== 'outside the fit'),
    ).length;
  }

  toString() {
    const line = (title: string, cells: unknown[]) =>
      title.padEnd(22) + cells.map((cell) => String(cell).padStart(15)).join('');
    const row = (title: string, filter: Partial<Entry>) =>
      line(
        title,
        [...TRANSPORTS, undefined].map((transport) => this.count({ ...filter, transport })),
      );
    const { held, elastic } = this.#fits;
    return [
      line('', [...TRANSPORTS, 'all']),
      ...KINDS.map((kind) => row(kind, { kind })),
      row('all, within a fit', {}),
      '',
      ...MOMENTS.map((moment) => row(moment, { moment })),
      '',
      `${held} fits kept their executor count and gave the undisturbed bits.`,
      `${elastic} changed it, and differed by at most ${this.#largestGap.toExponential(1)}.`,
    ].join('\n');
  }
}
