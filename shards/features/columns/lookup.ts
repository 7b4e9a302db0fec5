/** Looks values up in a vocabulary, even if their type differs from that of the fitted column. */

import { type ColumnFormat, familyOf, QUANTITIES, TIMES, type TypeFamily } from '../../readers/text/format.ts';
import { type ParsedValue, ValueForm } from '../../readers/text/forms.ts';
import { DEFAULT_SPELLING, readValue } from '../../readers/text/values.ts';
import { quote, quoteAll, type ValueFaults } from '../faults.ts';
import { unreadable, valueFromText } from './from-text.ts';
import { describeKind } from './kind-names.ts';
import { type Categories, MISSING } from './source.ts';

export interface Lookup {
  readonly column: string;
  readonly vocabulary: readonly string[];
  readonly format?: ColumnFormat;
}

/** Each key's id: its vocabulary index plus 1, 0 if it is unknown, or `MISSING` if it is a null marker. */
export function idsOfKeys(
  { keys, kind }: Categories,
  { column, vocabulary, format }: Lookup,
  faults?: ValueFaults,
): Int32Array {
  const match = matcher(vocabulary, kind === 'number' || kind === 'boolean' || kind === 'date' ? kind : 'text', format);
  const subject = `Column "${column}"`;
  return new Int32Array(keys.length).map((_, code) => {
    const key = keys[code];
    const found = match(key);
    if (typeof found === 'number') return found;
    if (found === 'missing') return MISSING;
    if (found === 'ambiguous')
      faults?.add({ subject, example: quote(key), ...unreadable(found, format as ColumnFormat) });
    else {
      faults?.add({
        subject,
        found: `{value} that the fitted text spells in several ways`,
        example: `it has ${quoteAll(found)}, and this column holds ${describeKind(kind)}`,
        fix: "Keep the column as text: read the file with `like: estimator`, or set its `dtype` to 'string'.",
      });
    }
    return 0;
  });
}

/** Each row's id. Missing and unknown values both get 0. */
export function idsOf(categories: Categories, lookup: Lookup, faults?: ValueFaults): Int32Array {
  const ids = idsOfKeys(categories, lookup, faults);
  return categories.codes.map((code) => (code === MISSING ? 0 : Math.max(ids[code], 0)));
}

/** An id from 1 up, or 0 for an unknown value. A value that matches several entries gives a list of those entries. */
type Match = number | 'missing' | 'ambiguous' | readonly string[];

/** Caches a lookup table per vocabulary, because a predictor looks up one value at a time. */
function perVocabulary<Table>(build: (vocabulary: readonly string[]) => Table): typeof build {
  const built = new WeakMap<readonly string[], Table>();
  return (vocabulary) => built.get(vocabulary) ?? (built.set(vocabulary, build(vocabulary)).get(vocabulary) as Table);
}

export const idsByKey = perVocabulary(
  (vocabulary): ReadonlyMap<string, number> => new Map(vocabulary.map((key, index) => [key, index + 1])),
);

const OTHER_SPELLINGS = {
  number: perVocabulary((vocabulary) => otherSpellings(vocabulary, 'number')),
  boolean: perVocabulary((vocabulary) => otherSpellings(vocabulary, 'boolean')),
  date: perVocabulary((vocabulary) => otherSpellings(vocabulary, 'date')),
};

/**
 * Returns a lookup for keys of the type family `given`. A date's key is its milliseconds, and any other value's key is
 * `String(value)`. `format` is the fitted column's format, if known.
 */
function matcher(vocabulary: readonly string[], given: TypeFamily, format?: ColumnFormat): (key: string) => Match {
  const ids = idsByKey(vocabulary);
  if (format && format.type !== 'string') {
    const isAlike = given === familyOf(format.type) || given === 'date';
    return (key) => {
      const known = ids.get(key);
      if (known !== undefined) return known;
      if (isAlike) return ids.get(format.type === 'float32' ? String(Math.fround(Number(key))) : key) ?? 0;
      const value = valueFromText(key, format);
      if (typeof value === 'string') return value === 'ambiguous' ? value : 0;
      return Number.isNaN(value.number) ? 'missing' : (ids.get(keyOf(value, format)) ?? 0);
    };
  }
  if (given === 'text') return (key) => ids.get(key) ?? (format?.nullValues?.includes(key) ? 'missing' : 0);
  // A column fitted as text may hold "True" or "1.50". If a later file has only such values, the reader infers booleans
  // or numbers, and the original spelling has to be recovered.
  const others = OTHER_SPELLINGS[given](vocabulary);
  return (key) => {
    const spellings = others.get(key);
    if (spellings === undefined) return ids.get(key) ?? 0;
    const all = ids.has(key) ? [key, ...spellings] : spellings;
    // Readers keep "007" as text, so the number 7 matches that entry only if it matches no other.
    const likely = all.filter((text) => readValue(text.trim()).form !== ValueForm.code);
    const fitting = likely.length > 0 ? likely : all;
    return fitting.length === 1 ? (ids.get(fitting[0]) as number) : fitting;
  };
}

export function keyOf({ number, exact }: ParsedValue, { type }: ColumnFormat): string {
  if (type === 'boolean') return number === 0 || number === 1 ? String(number === 1) : '';
  return String(type === 'float32' ? Math.fround(number) : type === 'int64' ? (exact ?? number) : number);
}

/** Maps each key of `family` to the vocabulary entries that are other spellings of the same value. */
function otherSpellings(vocabulary: readonly string[], family: TypeFamily): Map<string, string[]> {
  const spellings = new Map<string, string[]>();
  for (const text of vocabulary) {
    if (String(Number(text)) === text) continue;
    for (const key of keysSpelledBy(text.trim(), family)) {
      if (key === text) continue;
      if (!spellings.has(key)) spellings.set(key, []);
      spellings.get(key)?.push(text);
    }
  }
  return spellings;
}

function keysSpelledBy(text: string, family: TypeFamily): Iterable<string> {
  const { form, number, exact } = readValue(text);
  if (form === ValueForm.boolean) return family === 'boolean' ? [text.toLowerCase()] : [];
  if (family === 'number' && QUANTITIES.includes(form)) return [String(exact ?? number)];
  if (family !== 'date' || !TIMES.includes(form)) return [];
  return new Set([number, readValue(text, { ...DEFAULT_SPELLING, dateOrder: 'mdy' }).number].map(String));
}
