import type { Scoring } from './built-in.ts';
import { type ExactSum, emptySum, meanOfSum, mergeSums } from './exact-sum.ts';
import type { MetricBatch } from './metric.ts';

/** The mean of a sum of terms. `addTerms` adds one batch's terms to the sum, and returns how many it added. */
export function meanScoring(
  addTerms: (sum: ExactSum, batch: MetricBatch) => number,
  finish: (mean: number) => number = (mean) => mean,
): Scoring<{ sum: ExactSum; count: number }> {
  return {
    empty: () => ({ sum: emptySum(), count: 0 }),
    add(tally, batch) {
      tally.count += addTerms(tally.sum, batch);
    },
    merge: (a, b) => ({ sum: mergeSums(a.sum, b.sum), count: a.count + b.count }),
    result: ({ sum, count }) => finish(meanOfSum(sum, count)),
  };
}

/** Merges lists elementwise. A tally that has seen no batch does not know the width, so its list is empty. */
export function mergeLists<Item>(a: readonly Item[], b: readonly Item[], merge: (a: Item, b: Item) => Item): Item[] {
  if (a.length === 0 || b.length === 0) return structuredClone([...a, ...b]);
  return a.map((item, index) => merge(item, b[index]));
}
