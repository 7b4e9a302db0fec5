import type { DataType } from 'apache-arrow';
import type { ColumnFormat } from '../../readers/text/format.ts';
import type { XShards } from '../../xshards.ts';
import { valueFromText } from '../columns/from-text.ts';
import type { KeyType } from '../columns/key-values.ts';
import { kindOf, typesOf } from '../columns/kind.ts';
import { idsOfKeys, keyOf, type Lookup } from '../columns/lookup.ts';
import { summariseEach } from '../distributed.ts';
import { quoteAll, throwFaults, ValueFaults } from '../faults.ts';
import { addCount, type Counts, MAX_DISTINCT } from '../statistics/counts.ts';

export interface Tally {
  /** The row count of each vocabulary entry. */
  readonly known: readonly number[];
  /** The values that are not in the vocabulary, as keys in the fitted column's format. */
  readonly added: Counts;
}

/** Normalises a key: in a column that was fitted as numbers, the text "7.0" is the category "7". */
function asFitted(key: string, format?: ColumnFormat): string {
  if (!format || format.type === 'string') return key;
  const value = valueFromText(key, format);
  const fitted = typeof value === 'object' ? keyOf(value, format) : '';
  return fitted || key;
}

/** Counts each column's values against its vocabulary, in one pass over the data. */
export async function tallyAgainst(data: XShards, lookups: readonly Lookup[]): Promise<Tally[]> {
  const columns = lookups.map(({ column }) => column);
  const counts = await summariseEach(data, 'counts', columns);
  const types = typesOf(data.schema);
  const faults = new ValueFaults();
  const tallies = lookups.map((lookup, index): Tally => {
    const { column, vocabulary, format } = lookup;
    const kind = kindOf(types.get(column) as DataType);
    const entries = [...counts[index].byKey];
    const ids = idsOfKeys({ keys: entries.map(([key]) => key), codes: new Int32Array(), kind }, lookup, faults);
    const known = vocabulary.map(() => 0);
    const byKey = new Map<string, number>();
    let present = 0;
    for (const [position, [key, count]] of entries.entries()) {
      if (ids[position] > 0) known[ids[position] - 1] += count;
      if (ids[position] !== 0) continue;
      addCount(byKey, kind === 'text' || format?.type === 'float32' ? asFitted(key, format) : key, count);
      present += count;
    }
    return { known, added: { byKey, present, missing: data.lineage.rows - present } };
  });
  throwFaults(faults.list);
  return tallies;
}

export function requireRoom(column: string, vocabulary: readonly string[]): void {
  if (vocabulary.length <= MAX_DISTINCT) return;
  throw new RangeError(
    `Column "${column}" would have more than ${MAX_DISTINCT} distinct values, the limit of a vocabulary. Fit a new encoder on recent data.`,
  );
}

function isKeyOf(type: KeyType, key: string): boolean {
  if (type === 'Utf8') return true;
  if (type === 'Bool') return key === 'true' || key === 'false';
  if (type === 'Float32' || type === 'Float64') return Number.isFinite(Number(key));
  if (!/^-?\d+$/.test(key)) return false;
  const wrap = type.startsWith('U') ? BigInt.asUintN : BigInt.asIntN;
  return wrap(Number(type.replace(/\D+/, '')), BigInt(key)) === BigInt(key);
}

/** Checks that new keys can be converted back to values of the fitted type. */
export function requireKeysOf(type: KeyType, column: string, keys: readonly string[]): void {
  const invalid = keys.filter((key) => !isKeyOf(type, key));
  if (invalid.length === 0) return;
  throw new RangeError(
    `Column "${column}" has ${quoteAll(invalid)}, but was fitted on values of type ${type}. Correct or drop those rows, or fit a new encoder.`,
  );
}
