import { type Data, DataType, type Table, Vector } from 'apache-arrow';
import { concatData } from './concat-data.ts';
import {
  arrowLayoutOf,
  asLargeList,
  bitAt,
  builtFrom,
  checkOffset,
  dataOf,
  largeListAsList,
  type Parts,
  packBits,
} from './layout.ts';
import { columnsOf, tableOf } from './table.ts';

/** A row index that selects a row of nulls. */
export const NO_ROW = 0xffff_ffff;
/** Below this many elements, a loop beats making a view to copy from. */
const SHORT_RUN = 32;

/** Copies the given rows, in the given order. The result shares only small dictionaries with the source. */
export function takeRows(table: Table, rows: Uint32Array): Table {
  return tableOf(
    columnsOf(table).map(([name, data]) => [name, takeData(data, rows)]),
    rows.length,
  );
}

/** Copies a range: a view would keep the whole table in memory. */
export function sliceRows(table: Table, from: number, to: number): Table {
  if (from === 0 && to === table.numRows) return table;
  return takeRows(table, rowRange(from, to));
}

export function rowRange(from: number, to: number): Uint32Array {
  const rows = new Uint32Array(to - from);
  for (let at = 0; at < rows.length; at++) rows[at] = from + at;
  return rows;
}

export function rowsWhere(length: number, isWanted: (row: number) => boolean): Uint32Array {
  const rows = new Uint32Array(length);
  let count = 0;
  for (let row = 0; row < length; row++) if (isWanted(row)) rows[count++] = row;
  return rows.subarray(0, count);
}

export function takeData(data: Data, rows: Uint32Array): Data {
  const { type } = data;
  const { length } = rows;
  const isValid = (at: number): boolean => rows[at] !== NO_ROW && data.getValid(rows[at]);
  const finish = (parts: Parts): Data => {
    const validity = data.nullCount > 0 || rows.includes(NO_ROW) ? packBits(length, isValid) : undefined;
    return dataOf(type, length, { validity, ...parts });
  };

  switch (arrowLayoutOf(type)) {
    case 'null':
      return dataOf(type, length);
    case 'bits':
      return finish({ values: packBits(length, (at) => isValid(at) && bitAt(data.values, data.offset + rows[at])) });
    case 'fixed':
      return finish({ values: takeFixed(data.values, data.stride, rows) });
    case 'bytes': {
      const offsets = takeOffsets(data, rows);
      return finish({ offsets, values: takeBytes(data, rows, offsets) });
    }
    case 'list': {
      const offsets = takeOffsets(data, rows);
      const items = itemRows(
        rows,
        (row) => data.valueOffsets[row],
        (at) => offsets[at],
      );
      return finish({ offsets, children: [takeData(data.children[0], items)] });
    }
    case 'tensor':
      return finish({ children: [takeTensorItems(data, rows)] });
    case 'struct':
      return finish({ children: data.children.map((child) => takeData(child, rows)) });
    case 'dictionary':
      return finish(withoutUnusedEntries(takeFixed(data.values, 1, rows), data.dictionary as Vector, isValid));
    case 'other': {
      if (DataType.isLargeList(type)) return asLargeList(takeData(largeListAsList(data), rows), type);
      if (length === 0) return concatData([], type);
      const vector = new Vector([data]);
      return builtFrom(
        Array.from(rows, (row) => (row === NO_ROW ? null : vector.get(row))),
        type,
      );
    }
  }
}

function takeFixed(source: Int32Array, width: number, rows: Uint32Array): Int32Array {
  const target = new (source.constructor as Int32ArrayConstructor)(rows.length * width);
  const rowBytes = width * source.BYTES_PER_ELEMENT;
  if (rowBytes % 4 !== 0 || source.byteOffset % 4 !== 0) {
    for (let at = 0; at < rows.length; at++) {
      if (rows[at] === NO_ROW) continue;
      if (width === 1) target[at] = source[rows[at]];
      else target.set(source.subarray(rows[at] * width, (rows[at] + 1) * width), at * width);
    }
    return target;
  }
  // Copying 32-bit words keeps this loop monomorphic and makes no BigInt.
  const wordsOf = (array: Int32Array): Int32Array =>
    new Int32Array(array.buffer, array.byteOffset, array.byteLength >>> 2);
  takeWords(wordsOf(source), rowBytes / 4, rows, wordsOf(target));
  return target;
}

function takeWords(source: Int32Array, width: number, rows: Uint32Array, target: Int32Array): void {
  for (let at = 0; at < rows.length; at++) {
    if (rows[at] === NO_ROW) continue;
    const from = rows[at] * width;
    if (width >= SHORT_RUN) target.set(source.subarray(from, from + width), at * width);
    else for (let word = 0; word < width; word++) target[at * width + word] = source[from + word];
  }
}

function takeOffsets({ valueOffsets }: Data, rows: Uint32Array): Int32Array {
  const offsets = new Int32Array(rows.length + 1);
  let total = 0;
  for (let at = 0; at < rows.length; at++) {
    if (rows[at] !== NO_ROW) total += valueOffsets[rows[at] + 1] - valueOffsets[rows[at]];
    offsets[at + 1] = total;
  }
  checkOffset(total);
  return offsets;
}

function takeBytes({ values, valueOffsets }: Data, rows: Uint32Array, offsets: Int32Array): Uint8Array {
  const bytes = new Uint8Array(offsets[rows.length]);
  for (let at = 0; at < rows.length; at++) {
    const to = offsets[at];
    const count = offsets[at + 1] - to;
    if (count === 0) continue;
    const from = valueOffsets[rows[at]];
    if (count >= SHORT_RUN) bytes.set(values.subarray(from, from + count), to);
    else for (let byte = 0; byte < count; byte++) bytes[to + byte] = values[from + byte];
  }
  return bytes;
}

function takeTensorItems({ children: [items], stride }: Data, rows: Uint32Array): Data {
  if (arrowLayoutOf(items.type) === 'fixed' && items.nullCount === 0) {
    return dataOf(items.type, rows.length * stride, { values: takeFixed(items.values, stride * items.stride, rows) });
  }
  const startOf = (row: number): number => row * stride;
  return takeData(items, itemRows(rows, startOf, startOf));
}

/** The indices of the items of the given lists. */
function itemRows(
  rows: Uint32Array,
  sourceStart: (row: number) => number,
  targetStart: (at: number) => number,
): Uint32Array {
  const items = new Uint32Array(targetStart(rows.length)).fill(NO_ROW);
  for (let at = 0; at < rows.length; at++) {
    if (rows[at] === NO_ROW) continue;
    for (let to = targetStart(at), from = sourceStart(rows[at]); to < targetStart(at + 1); ) items[to++] = from++;
  }
  return items;
}

/** Drops unused entries, or each small piece of a shuffle would carry the whole of a large dictionary. */
function withoutUnusedEntries(codes: Int32Array, dictionary: Vector, isValid: (at: number) => boolean): Parts {
  if (dictionary.length <= codes.length || codes.BYTES_PER_ELEMENT === 8) return { values: codes, dictionary };
  const recoding = new Map<number, number>();
  for (let at = 0; at < codes.length; at++) {
    if (isValid(at) && !recoding.has(codes[at])) recoding.set(codes[at], recoding.size);
    codes[at] = recoding.get(codes[at]) ?? 0;
  }
  const entries = takeData(concatData(dictionary.data, dictionary.type), Uint32Array.from(recoding.keys()));
  return { values: codes, dictionary: new Vector([entries]) };
}
