import type { Table } from 'apache-arrow';
import { DAY_MS } from '../../../src/arithmetic/time.ts';
import type { ColumnFormat } from '../../readers/text/format.ts';
import { sourceOf } from '../columns/arrow-source.ts';
import { categoriesOf } from '../columns/categories.ts';
import { type ParsedKind, parseStrictly } from '../columns/from-text.ts';
import { idsOfKeys, type Lookup } from '../columns/lookup.ts';
import { measurementsOf } from '../columns/measurements.ts';
import { columnOf } from '../columns/numbers.ts';
import { tabulate } from '../columns/source.ts';
import type { ValueFaults } from '../faults.ts';
import { type Counts, countsOf, mergeCounts, sampleCounts, sampleWhere } from './counts.ts';
import { countDigits, mergeDigitCounts } from './digits.ts';
import { type Moments, mergeMoments, momentsOf } from './moments.ts';
import { countPixels, mergePixelCounts, type PixelCounts, type PixelOptions } from './pixels.ts';
import { joinSequences, type Sequence, sequenceOf } from './sequence.ts';
import { countWords, mergeWordCounts, type WordCounts } from './words.ts';

interface Measured {
  /** How text is read. Default: as plain numbers. */
  readonly format?: ColumnFormat;
}

/** Each statistic's options, apart from its column, and its result. */
interface Signatures {
  moments: { options: Measured; result: Moments };
  /** The moments of a date column's milliseconds since midnight. */
  timeOfDay: { options: Measured; result: Moments };
  sequence: { options: Measured; result: Sequence };
  counts: { options: object; result: Counts };
  sampledCounts: { options: object; result: Counts };
  /** A sample of the texts that do not parse as `kind`. */
  unparsable: { options: { readonly kind: ParsedKind }; result: Counts };
  /** A sample of the values that are neither missing nor in the vocabulary. */
  unseen: { options: Omit<Lookup, 'column'>; result: Counts };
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
  take(table: Table, statistic: Statistic<Name>, faults: ValueFaults): StatisticOf<Name>;
  /** Must give the same result however the rows were split. */
  merge(parts: readonly StatisticOf<Name>[], column: string): StatisticOf<Name>;
}

const mergeSamples = (parts: readonly Counts[], column: string): Counts => sampleCounts(mergeCounts(parts, column));

export const STATISTICS: { readonly [Name in StatisticName]: Method<Name> } = {
  moments: {
    take: (table, { column, format }, faults) => momentsOf(measurementsOf(sourceOf(table), column, faults, format)),
    merge: (parts) => parts.reduce(mergeMoments),
  },
  timeOfDay: {
    take(table, { column, format }, faults) {
      const times = measurementsOf(sourceOf(table), column, faults, format);
      return momentsOf(tabulate(times.length, (row) => ((times[row] % DAY_MS) + DAY_MS) % DAY_MS));
    },
    merge: (parts) => parts.reduce(mergeMoments),
  },
  sequence: {
    take: (table, { column, format }, faults) => sequenceOf(measurementsOf(sourceOf(table), column, faults, format)),
    merge: (parts) => parts.reduce(joinSequences),
  },
  counts: {
    take: (table, { column }) => countsOf(categoriesOf(columnOf(table, column))),
    merge: mergeCounts,
  },
  sampledCounts: {
    take: (table, { column }) => sampleCounts(countsOf(categoriesOf(columnOf(table, column)))),
    merge: mergeSamples,
  },
  unparsable: {
    take(table, { column, kind }) {
      const texts = categoriesOf(columnOf(table, column));
      const isUnparsable = texts.keys.map((key) => parseStrictly(key, kind) === undefined);
      return sampleWhere(texts, isUnparsable);
    },
    merge: mergeSamples,
  },
  unseen: {
    take(table, lookup) {
      const values = categoriesOf(columnOf(table, lookup.column));
      const isUnseen = Array.from(idsOfKeys(values, lookup), (id) => id === 0);
      return sampleWhere(values, isUnseen);
    },
    merge: mergeSamples,
  },
  digits: {
    take: (table, { column, prefix }, faults) => countDigits(measurementsOf(sourceOf(table), column, faults), prefix),
    merge: mergeDigitCounts,
  },
  words: {
    take: (table, { column, lowercase }) => countWords(categoriesOf(columnOf(table, column)), lowercase),
    merge: mergeWordCounts,
  },
  pixels: {
    take: countPixels,
    merge: mergePixelCounts,
  },
};

export function takeStatistic<Name extends StatisticName>(
  table: Table,
  statistic: Statistic<Name>,
  faults: ValueFaults,
): StatisticOf<Name> {
  return STATISTICS[statistic.name].take(table, statistic, faults);
}
