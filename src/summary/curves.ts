import { closestName } from '../options/closest-name.ts';
import type { SummaryPhase, TaggedPoint } from './scalars.ts';
import { Series, type SummaryPoint } from './series.ts';

const POINTS_IN_A_CURVE = 20_000;

/** The curves of a run, in memory. */
export class Curves {
  readonly #series: Record<SummaryPhase, Map<string, Series>> = { train: new Map(), validation: new Map() };

  add(phase: SummaryPhase, scalars: Iterable<TaggedPoint>): void {
    const byTag = this.#series[phase];
    for (const scalar of scalars) {
      let series = byTag.get(scalar.tag);
      if (!series) {
        series = new Series(POINTS_IN_A_CURVE);
        byTag.set(scalar.tag, series);
      }
      series.add(scalar);
    }
  }

  /** Drops the points of steps that are about to be repeated. */
  dropFrom(phase: SummaryPhase, iteration: number): void {
    const byTag = this.#series[phase];
    for (const [tag, series] of byTag) {
      series.dropFrom(iteration);
      if (series.points.length === 0) byTag.delete(tag);
    }
  }

  tags(phase: SummaryPhase): string[] {
    return [...this.#series[phase].keys()];
  }

  points(phase: SummaryPhase, tag: string): readonly SummaryPoint[] {
    return this.#series[phase].get(tag)?.points ?? [];
  }

  /** A copy of one curve. The tag may be in any case, such as BigDL's `'Loss'`. Empty before anything is recorded. */
  read(phase: SummaryPhase, tag: string): SummaryPoint[] {
    const tags = this.tags(phase);
    if (tags.length === 0) return [];
    const wanted = String(tag);
    const found = tags.includes(wanted) ? wanted : tags.find((known) => known.toLowerCase() === wanted.toLowerCase());
    if (found === undefined) {
      const meant = closestName(wanted, tags);
      const advice = meant ? ` Did you mean "${meant}"?` : '';
      throw new RangeError(`There is no ${phase} summary "${wanted}".${advice} The tags are ${tags.join(', ')}.`);
    }
    return this.points(phase, found).map(({ iteration, value, wallTime }) => ({ iteration, value, wallTime }));
  }
}
