/** One value of a curve. */
export interface SummaryPoint {
  /** Steps complete when it was measured. */
  readonly iteration: number;
  readonly value: number;
  /** Seconds since the Unix epoch. */
  readonly wallTime: number;
}

/** A curve of bounded size. When it is full its points are thinned evenly; the first and the latest always stay. */
export class Series {
  readonly #capacity: number;
  #points: SummaryPoint[] = [];
  #minGap = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get points(): readonly SummaryPoint[] {
    return this.#points;
  }

  /** A point replaces those at its own and later steps. */
  add(point: SummaryPoint): void {
    this.dropFrom(point.iteration);
    this.#append(point);
    if (this.#points.length <= this.#capacity) return;
    const crowded = this.#points;
    this.#minGap = (2 * (point.iteration - crowded[0].iteration)) / this.#capacity;
    this.#points = [];
    for (const kept of crowded) this.#append(kept);
  }

  dropFrom(iteration: number): void {
    const points = this.#points;
    while (points.length > 0 && points[points.length - 1].iteration >= iteration) points.pop();
  }

  #append(point: SummaryPoint): void {
    const points = this.#points;
    const last = points.length - 1;
    if (last > 0 && points[last].iteration - points[last - 1].iteration < this.#minGap) points[last] = point;
    else points.push(point);
  }
}
