import { type Data, DataType, Vector } from 'apache-arrow';
import { type ColumnKind, kindOf } from './kind.ts';
import { numbersOf } from './numbers.ts';
import { textCodesOf } from './text-codes.ts';

export const MISSING = -1;

/**
 * A column as codes into a list of keys. A key is the value written as text, so the number 7 in one file and the text
 * "7" in another are one category. A key may be listed twice, or be used by no row.
 */
export interface Categories {
  /** `MISSING` for null and NaN. */
  readonly codes: Int32Array;
  readonly keys: readonly string[];
  readonly kind: ColumnKind;
}

export function categoriesOf(data: Data): Categories {
  return { ...codesOf(data), kind: kindOf(data.type) };
}

type Codes = Omit<Categories, 'kind'>;

function codesOf(data: Data): Codes {
  const { type, length } = data;
  if (DataType.isDictionary(type)) return fromDictionary(data);
  if (DataType.isUtf8(type) && length > 0) return textCodesOf(data, MISSING);
  const isWide = DataType.isInt(type) && type.bitWidth === 64;
  if (isWide || kindOf(type) === 'text' || kindOf(type) === 'boolean') {
    const vector = new Vector([data]);
    return intern(length, (row) => vector.get(row));
  }
  const numbers = numbersOf(data);
  return intern(length, (row) => (Number.isNaN(numbers[row]) ? null : numbers[row]));
}

function intern(length: number, valueAt: (row: number) => unknown): Codes {
  const codes = new Int32Array(length);
  const seen = new Map<unknown, number>();
  for (let row = 0; row < length; row++) {
    const value = valueAt(row);
    let code = value === null ? MISSING : seen.get(value);
    if (code === undefined) {
      code = seen.size;
      seen.set(value, code);
    }
    codes[row] = code;
  }
  return { codes, keys: Array.from(seen.keys(), String) };
}

function fromDictionary(data: Data): Codes {
  const dictionary = data.dictionary as Vector;
  const codes = new Int32Array(data.length);
  // Partitions may share one large dictionary, so only the entries in use are decoded.
  const codeOfEntry = new Int32Array(dictionary.length).fill(MISSING);
  const keys: string[] = [];
  const hasNulls = data.nullCount > 0;
  for (let row = 0; row < data.length; row++) {
    if (hasNulls && !data.getValid(row)) {
      codes[row] = MISSING;
      continue;
    }
    const entry = Number(data.values[row]);
    if (codeOfEntry[entry] === MISSING) {
      const value: unknown = dictionary.get(entry);
      if (value !== null && !Number.isNaN(value)) codeOfEntry[entry] = keys.push(String(value)) - 1;
    }
    codes[row] = codeOfEntry[entry];
  }
  return { codes, keys };
}

/** Each row's id: 1 for the first key of the vocabulary, and so on, and 0 for a missing or unlisted value. */
export function idsOf({ codes, keys, kind }: Categories, vocabulary: readonly string[]): Int32Array {
  const idOfKey = idsByKey(vocabulary);
  // A column that was text when fitted, with "True" or "1.50" in it, is read as booleans or numbers from a file that
  // happens to hold nothing else.
  if ((kind === 'boolean' || kind === 'number') && keys.some((key) => !idOfKey.has(key))) {
    for (const [index, text] of vocabulary.entries()) {
      const key = kind === 'boolean' ? text.toLowerCase() : String(Number(text));
      if (text.trim() !== '' && !idOfKey.has(key)) idOfKey.set(key, index + 1);
    }
  }
  const idOfCode = Int32Array.from(keys, (key) => idOfKey.get(key) ?? 0);
  return codes.map((code) => (code === MISSING ? 0 : idOfCode[code]));
}

export function idsByKey(vocabulary: readonly string[]): Map<string, number> {
  return new Map(vocabulary.map((key, index) => [key, index + 1]));
}
