import type { Table } from 'apache-arrow';
import { categoriesOf } from '../columns/categories.ts';
import { measurementsOf } from '../columns/measurements.ts';
import { columnOf, DAY_MS, tabulate } from '../columns/numbers.ts';
import type { Faults } from '../faults.ts';
import { type Counts, countsOf, mergeCounts, sampleCounts } from './counts.ts';
import { countDigits, mergeDigitCounts } from './digits.ts';
import { type Moments, mergeMoments, momentsOf } from './moments.ts';
import { countPixels, mergePixelCounts, type PixelCounts, type PixelOptions } from './pixels.ts';
import { countWords, mergeWordCounts, type WordCounts } from './words.ts';

/** What each statistic takes beside its column, and what it gives. */
interface Signatures {
  moments: { options: object; result: Moments };
  /** Of a date column's milliseconds since midnight. */
  timeOfDay: { options: object; result: Moments };
  counts: { options: object; result: Counts };
  sampledCounts: { options: object; result: Counts };
  digits: { options: { readonly prefix: readonly number[] }; result: Map<number, number> };
  words: { options: { readonly lowercase: boolean }; result: WordCounts };
  pixels: { options: PixelOptions; result: PixelCounts };
}

export type StatisticName = keyof Signatures;
export type StatisticOf<Name extends StatisticName> = Signatures[Name]['result'];
export type Statistic<Name extends StatisticName = StatisticName> = {
  [Key in Name]: { readonly name: Key; readonly column: string } & Signatures[Key]['options'];
}[Name];

interface Method<Name extends StatisticName> {
  take(table: Table, statistic: Statistic<Name>, faults: Faults): StatisticOf<Name>;
  /** Must give the same result however the rows were split. */
  merge(parts: readonly StatisticOf<Name>[], column: string): StatisticOf<Name>;
}

export const STATISTICS: { readonly [Name in StatisticName]: Method<Name> } = {
  moments: {
    take: (table, { column }, faults) => momentsOf(measurementsOf(table, column, faults)),
    merge: (parts) => parts.reduce(mergeMoments),
  },
  timeOfDay: {
    take(table, { column }, faults) {
      const times = measurementsOf(table, column, faults);
      return momentsOf(tabulate(times.length, (row) => ((times[row] % DAY_MS) + DAY_MS) % DAY_MS));
    },
    merge: (parts) => parts.reduce(mergeMoments),
  },
  counts: {
    take: (table, { column }) => countsOf(categoriesOf(columnOf(table, column))),
    merge: mergeCounts,
  },
  sampledCounts: {
    take: (table, { column }) => sampleCounts(countsOf(categoriesOf(columnOf(table, column)))),
    merge: (parts, column) => sampleCounts(mergeCounts(parts, column)),
  },
  digits: {
    take: (table, { column, prefix }, faults) => countDigits(measurementsOf(table, column, faults), prefix),
    merge: mergeDigitCounts,
  },
  words: {
    take: (table, { column, lowercase }) => countWords(categoriesOf(columnOf(table, column)), lowercase),
    merge: mergeWordCounts,
  },
  pixels: {
    take: (table, statistic, faults) => countPixels(table, statistic, faults),
    merge: mergePixelCounts,
  },
};

export function takeStatistic<Name extends StatisticName>(
  table: Table,
  statistic: Statistic<Name>,
  faults: Faults,
): StatisticOf<Name> {
  return STATISTICS[statistic.name].take(table, statistic, faults);
}
