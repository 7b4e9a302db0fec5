import { type Data, DataType, Vector } from 'apache-arrow';
import { kindOf } from './kind.ts';
import { numbersOf } from './numbers.ts';
import { type Categories, MISSING } from './source.ts';

type Codes = Omit<Categories, 'kind'>;

const FREE = -1;

export function categoriesOf(data: Data): Categories {
  return { ...codesOf(data), kind: kindOf(data.type) };
}

function codesOf(data: Data): Codes {
  const { type, length } = data;
  if (DataType.isDictionary(type)) return fromDictionary(data);
  if (DataType.isUtf8(type) && length > 0) return textCodesOf(data);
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

/**
 * Dictionary-encodes a Utf8 column, with codes in order of first appearance. Values are compared as bytes and decoded
 * once each, because creating a string for every row takes several times as long.
 */
function textCodesOf(data: Data): Codes {
  const { length, valueOffsets: offsets, values } = data;
  const bytes = Buffer.from(values.buffer, values.byteOffset, values.byteLength);
  const hasNulls = data.nullCount > 0;
  const codes = new Int32Array(length);
  const keys: string[] = [];
  // An open-addressing hash table, at most half full, that holds the first row of each distinct value.
  const shift = Math.clz32(2 * length + 1);
  const firstRows = new Int32Array(2 ** (32 - shift)).fill(FREE);
  const sameText = (left: number, right: number): boolean => {
    const size = offsets[left + 1] - offsets[left];
    if (size !== offsets[right + 1] - offsets[right]) return false;
    for (let i = 0, a = offsets[left], b = offsets[right]; i < size; i++)
      if (bytes[a + i] !== bytes[b + i]) return false;
    return true;
  };
  for (let row = 0; row < length; row++) {
    if (hasNulls && !data.getValid(row)) {
      codes[row] = MISSING;
      continue;
    }
    let hash = 0x811c9dc5 | 0;
    for (let i = offsets[row], end = offsets[row + 1]; i < end; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
    let slot = Math.imul(hash, 0x9e3779b1) >>> shift;
    while (firstRows[slot] !== FREE && !sameText(firstRows[slot], row)) slot = (slot + 1) & (firstRows.length - 1);
    if (firstRows[slot] === FREE) {
      firstRows[slot] = row;
      codes[row] = keys.push(bytes.toString('utf8', offsets[row], offsets[row + 1])) - 1;
    } else codes[row] = codes[firstRows[slot]];
  }
  return { codes, keys };
}
