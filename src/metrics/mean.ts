import type { Scoring } from './built-in.ts';
import { type ExactSum, emptySum, meanOfSum, mergeSums } from './exact-sum.ts';
import type { MetricBatch } from './metric.ts';

/** Adds one batch's terms to the sum, and returns how many terms there were. */
export type AddTerms = (sum: ExactSum, batch: MetricBatch) => number;

export function meanScoring(
  addTerms: AddTerms,
  finish = (mean: number): number => mean,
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
