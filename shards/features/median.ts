import type { XShards } from '../xshards.ts';
import { summarise } from './distributed.ts';
import { DIGITS, valueOfDigits } from './statistics/digits.ts';

/** The exact median of a column with `count` non-missing values, by radix selection in four passes. */
export async function medianOf(data: XShards, column: string, count: number): Promise<number> {
  const searches = [Math.floor((count - 1) / 2), Math.floor(count / 2)].map((rank) => ({
    rank,
    prefix: [] as number[],
  }));
  for (let place = 0; place < DIGITS; place++) {
    const histograms = await summarise<'digits'>(
      data,
      searches.map(({ prefix }) => ({ name: 'digits', column, prefix })),
    );
    for (const [index, search] of searches.entries()) {
      const countOf = (digit: number): number => histograms[index].get(digit) ?? 0;
      let digit = 0;
      for (; search.rank >= countOf(digit); digit++) search.rank -= countOf(digit);
      search.prefix.push(digit);
    }
  }
  const [low, high] = searches.map(({ prefix }) => valueOfDigits(prefix));
  return (low + high) / 2;
}
