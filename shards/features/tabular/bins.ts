/** The `bins` option encodes a number as a softly clipped value and a position among the column's bins. */
import type { Bins } from './state.ts';

/** The asymptote of the soft clipping. */
export const SOFT_LIMIT = 3;
/** Scaled values are clamped to this first. The result is already at the limit, and a larger square could overflow. */
export const FAR_OUT = 1e9;

/** Saturates, because the difference of two finite doubles can overflow. */
export function distance(low: number, high: number): number {
  return Math.min(high - low, Number.MAX_VALUE);
}

export function softlyClipped(value: number, { median, spread }: Bins): number {
  if (spread === 0) return 0;
  const z = Math.max(-FAR_OUT, Math.min(FAR_OUT, (value - median) / spread));
  return z / Math.sqrt(1 + (z / SOFT_LIMIT) ** 2);
}

/** The last index of `sorted` whose entry is at most `value`, or 0. */
export function floorIndex(sorted: ArrayLike<number>, value: number): number {
  let index = 0;
  for (let left = sorted.length; left > 1; left -= left >> 1) {
    if (sorted[index + (left >> 1)] <= value) index += left >> 1;
  }
  return index;
}

/** The bin's index plus the fraction within it, from 0 to the number of bins. A missing value counts as the median. */
export function positionOf(value: number, { median, edges }: Bins): number {
  const x = Number.isNaN(value) ? median : value;
  const bin = floorIndex(edges, x);
  if (bin === edges.length - 1) return bin;
  return bin + Math.max(0, Math.min(1, (x - edges[bin]) / distance(edges[bin], edges[bin + 1])));
}
