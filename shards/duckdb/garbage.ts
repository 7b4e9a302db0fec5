import { collectGarbage } from '../../src/cluster/garbage.ts';

const TOLERATED_BYTES = 48 * 2 ** 20;
/** The size of a string's entry, and more than that of any number. */
const VALUE_BYTES = 16;

let uncollected = 0;

export function noteValues(count: number): void {
  uncollected += count * VALUE_BYTES;
}

/**
 * DuckDB's results are freed only when V8 collects their handles, and V8 does not know what those weigh. Left to
 * itself it lets hundreds of megabytes pile up.
 */
export function freeResults(): void {
  if (uncollected < TOLERATED_BYTES) return;
  uncollected = 0;
  collectGarbage();
}
