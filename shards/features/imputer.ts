import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import type { XShards } from '../xshards.ts';
import { KEY_TYPES, valueOfKey } from './columns/key-values.ts';
import { keyTypeOf } from './columns/kind.ts';
import { CATEGORY_KINDS } from './columns/kind-names.ts';
import { columnListSchema, requireFitted, requireKinds, requireUnused, schemaToFit } from './columns/require.ts';
import { applyStep, summarise } from './distributed.ts';
import { vocabularyOf } from './statistics/counts.ts';
import { DIGITS, valueOfDigits } from './statistics/digits.ts';
import { meanOf } from './statistics/moments.ts';
import { type Fill, kindsFilledBy } from './steps/numbers.ts';
import { parseStored, readStored } from './stored.ts';
import { Transformer } from './transformer.ts';

export interface ImputerOptions {
  readonly cols: readonly string[];
  /** Default: the mean for numbers, and the most frequent value for text and booleans. */
  readonly strategy?: 'mean' | 'median' | 'mostFrequent';
  /** Also adds an indicator for each column, named like "age_missing": 1 where a value was filled in, else 0. */
  readonly indicator?: boolean;
}

const KIND = 'Imputer';

const fitOptions = z.strictObject({
  cols: columnListSchema,
  strategy: z.enum(['mean', 'median', 'mostFrequent']).optional(),
  indicator: z.boolean().default(false),
});

const imputerState = z.object({
  columns: z.array(
    z.object({ column: z.string(), type: z.enum(KEY_TYPES), key: z.string(), indicatorCol: z.string().optional() }),
  ),
});

/** Fills null and NaN with a value learnt from each column. */
export class Imputer extends Transformer<{ readonly columns: readonly Fill[] }> {
  static async fit(data: XShards, options: ImputerOptions): Promise<Imputer> {
    const schema = schemaToFit(data, 'Imputer.fit');
    const { cols, strategy, indicator } = checkOptions('Imputer.fit', fitOptions, options);
    const averages = strategy === 'mean' || strategy === 'median';
    const subject = averages ? `Imputer.fit, for a ${strategy}` : 'Imputer.fit';
    const fields = requireKinds(schema, cols, averages ? ['number'] : CATEGORY_KINDS, subject);
    const columns: Fill[] = [];
    for (const field of fields) {
      const [column, type] = [field.name, keyTypeOf(field.type)];
      const counted = strategy === 'mostFrequent' || type === 'Utf8' || type === 'Bool';
      const key = counted ? await mostFrequent(data, column) : await average(data, column, strategy === 'median');
      if (key === undefined)
        throw new RangeError(
          `Imputer.fit: column "${column}" has only missing values. Give it a value with fillNulls().`,
        );
      columns.push({
        column,
        type: counted ? type : 'Float64',
        key,
        ...(indicator && { indicatorCol: `${column}_missing` }),
      });
    }
    return new Imputer(KIND, { columns });
  }

  static fromJSON(json: unknown): Imputer {
    return new Imputer(KIND, parseStored(KIND, imputerState, json));
  }

  static async load(path: string): Promise<Imputer> {
    return new Imputer(KIND, await readStored(KIND, imputerState, path));
  }

  /** What each column is filled with. */
  get values(): Record<string, string | number | boolean | bigint> {
    return Object.fromEntries(this.state.columns.map(({ column, type, key }) => [column, valueOfKey(key, type)]));
  }

  async transform(data: XShards): Promise<XShards> {
    const { columns } = this.state;
    for (const fill of columns) {
      requireFitted(data, [fill], kindsFilledBy(fill), 'Imputer.transform');
      if (fill.indicatorCol) requireUnused(data.schema, fill.indicatorCol, 'indicator', 'Imputer.transform');
    }
    return applyStep(data, { name: 'impute', state: columns });
  }
}

async function mostFrequent(data: XShards, column: string): Promise<string | undefined> {
  const [counts] = await summarise(data, [{ name: 'counts', column }]);
  return vocabularyOf(counts, { maxSize: 1 })[0];
}

async function average(data: XShards, column: string, median: boolean): Promise<string | undefined> {
  const [moments] = await summarise(data, [{ name: 'moments', column }]);
  if (moments.count === 0) return undefined;
  return String(median ? await medianOf(data, column, moments.count) : meanOf(moments));
}

/** The exact median of a column with `count` non-missing values, by radix selection in four passes. */
async function medianOf(data: XShards, column: string, count: number): Promise<number> {
  const searches = [Math.floor((count - 1) / 2), Math.floor(count / 2)].map((rank) => ({
    rank,
    prefix: [] as number[],
  }));
  for (let position = 0; position < DIGITS; position++) {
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
