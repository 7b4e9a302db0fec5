import { inspect } from 'node:util';
import {
  Binary,
  Bool,
  type Data,
  type DataType,
  Field,
  Float64,
  Int64,
  Null,
  Struct,
  TimestampMillisecond,
  Utf8,
  Vector,
} from 'apache-arrow';
import { dataOf, listType, offsetsFromSizes, type Parts, packBits } from './layout.ts';
import { checkColumnCount } from './table.ts';
import { isTensor, type NumberArray, numberData, tensorAsCell, tensorType } from './tensor.ts';

export const MAX_NESTING = 32;

type Kind = 'number' | 'bigint' | 'text' | 'boolean' | 'date' | 'bytes' | 'list' | 'record';

export function isNumberArray(value: unknown): value is NumberArray {
  return ArrayBuffer.isView(value) && !(value instanceof DataView);
}

/** Infers a column's type from all of its values. `null` and `undefined` are missing. */
export function dataFromValues(values: readonly unknown[], column: string, depth = 0): Data {
  if (depth > MAX_NESTING) {
    throw new RangeError(`Column "${column}" nests deeper than ${MAX_NESTING} levels, or contains itself.`);
  }
  if (values.some(isTensor)) return dataFromValues(values.map(tensorAsCell), column, depth);
  const { length } = values;
  const { kind, hasNulls } = inferKind(values, column);
  const validity = hasNulls ? packBits(length, (row) => values[row] != null) : undefined;
  const fixed = (type: DataType, convert: (value: never) => number | bigint): Data => {
    const array = new type.ArrayType(length);
    for (let row = 0; row < length; row++) if (values[row] != null) array[row] = convert(values[row] as never);
    return dataOf(type, length, { validity, values: array });
  };

  switch (kind) {
    case undefined:
      return dataOf(new Null(), length);
    case 'number':
      return fixed(new Float64(), (value: number) => value);
    case 'bigint':
      return fixed(new Int64(), (value: bigint | number) => {
        const isInteger = typeof value === 'bigint' || Number.isSafeInteger(value);
        if (isInteger && BigInt.asIntN(64, BigInt(value)) === BigInt(value)) return BigInt(value);
        throw new RangeError(
          `Column "${column}" holds BigInts, but ${value} is not a 64-bit integer. Use Number() or String() on all of them.`,
        );
      });
    case 'date':
      return fixed(new TimestampMillisecond(), (value: Date) => {
        if (!Number.isNaN(value.getTime())) return BigInt(value.getTime());
        throw new RangeError(`Column "${column}" holds an invalid Date. Use null for a missing date.`);
      });
    case 'boolean':
      return dataOf(new Bool(), length, { validity, values: packBits(length, (row) => values[row] === true) });
    case 'text':
    case 'bytes':
      return dataOf(kind === 'text' ? new Utf8() : new Binary(), length, {
        validity,
        ...packBytes(values as string[]),
      });
    case 'list':
      return listData(values, validity, column, depth);
    case 'record': {
      const columns = fieldsOfRecords(values as object[]).map(([name, items]) => ({
        name,
        data: dataFromValues(items, column, depth + 1),
      }));
      const type = new Struct(columns.map(({ name, data }) => new Field(name, data.type, true)));
      return dataOf(type, length, { validity, children: columns.map(({ data }) => data) });
    }
  }
}

/** Turns records into one list of values for each key that any of them has. */
export function fieldsOfRecords(records: readonly (object | null | undefined)[]): [string, unknown[]][] {
  const fields = new Map<string, unknown[]>();
  for (let row = 0; row < records.length; row++) {
    const record = (records[row] ?? {}) as Record<string, unknown>;
    for (const name of Object.keys(record)) {
      let values = fields.get(name);
      if (values === undefined) {
        checkColumnCount(fields.size + 1);
        values = new Array(records.length).fill(null);
        fields.set(name, values);
      }
      values[row] = record[name];
    }
  }
  return [...fields];
}

function kindOf(value: unknown): Kind | undefined {
  const type: string = typeof value;
  if (type === 'number' || type === 'bigint' || type === 'boolean') return type;
  if (type === 'string') return 'text';
  if (value instanceof Date) return 'date';
  if (Buffer.isBuffer(value)) return 'bytes';
  if (Array.isArray(value) || isNumberArray(value) || Vector.isVector(value)) return 'list';
  const opaque = value instanceof Map || value instanceof Set || value instanceof Promise;
  return type === 'object' && !opaque ? 'record' : undefined;
}

function inferKind(values: readonly unknown[], column: string): { kind?: Kind; hasNulls: boolean } {
  const show = (value: unknown): string => inspect(value, { depth: 0, maxStringLength: 40, maxArrayLength: 5 });
  let kind: Kind | undefined;
  let example: unknown;
  let hasNulls = false;
  for (const value of values) {
    if (value == null) {
      hasNulls = true;
      continue;
    }
    const found = kindOf(value);
    if (found === undefined) {
      throw new TypeError(
        `Column "${column}" cannot hold ${show(value)}. ` +
          'Use numbers, BigInts, strings, booleans, Dates, Buffers, arrays, plain objects or null.',
      );
    }
    if (found === kind || (found === 'number' && kind === 'bigint')) continue;
    if (kind !== undefined && !(found === 'bigint' && kind === 'number')) {
      throw new TypeError(
        `Column "${column}" mixes types: it holds both ${show(example)} and ${show(value)}. ` +
          'Convert its values to one type, and use null for missing ones.',
      );
    }
    [kind, example] = [found, value];
  }
  return { kind, hasNulls };
}

export function packBytes(items: readonly (string | Buffer | null)[]): Parts {
  const offsets = offsetsFromSizes(items.length, (row) => Buffer.byteLength(items[row] ?? ''));
  const values = new Uint8Array(offsets[items.length]);
  const writer = Buffer.from(values.buffer);
  for (const [row, item] of items.entries()) {
    if (typeof item === 'string') writer.write(item, offsets[row]);
    else if (item != null) values.set(item, offsets[row]);
  }
  return { offsets, values };
}

type Items = ArrayLike<unknown>;

/** Lists of numbers that all have the same shape become a flat tensor. Other lists keep their lengths and nesting. */
function listData(values: readonly unknown[], validity: Uint8Array | undefined, column: string, depth: number): Data {
  const lists = values.map((value) => (Vector.isVector(value) ? itemsOfVector(value) : (value as Items | null)));
  const present = lists.filter((list) => list != null);
  const shape = shapeOf(present[0]);
  if (shape !== undefined && present.every((list) => hasShape(list, shape, 0))) {
    const width = shape.reduce((product, size) => product * size);
    const leaves = lists.map((list) => (list == null ? null : leavesOf(list, shape.length)));
    const items = joinNumbers(leaves, width);
    return dataOf(tensorType(items.type, width), lists.length, { validity, children: [items] });
  }
  const offsets = offsetsFromSizes(lists.length, (row) => lists[row]?.length ?? 0);
  const items = present.every(isNumberArray)
    ? joinNumbers(
        present.map((list) => [list]),
        0,
      )
    : dataFromValues(
        present.flatMap((list) => Array.from(list)),
        column,
        depth + 1,
      );
  return dataOf(listType(items.type), lists.length, { validity, offsets, children: [items] });
}

/** Whether the values can be used as they are stored, in a typed array. */
export function isPlainNumbers({ nullCount, type }: Data | Vector): boolean {
  return nullCount === 0 && /^(Int\d|Uint|Float[36])/.test(String(type));
}

function itemsOfVector(vector: Vector): Items {
  return isPlainNumbers(vector) ? vector.toArray() : [...vector];
}

function shapeOf(list: Items): number[] | undefined {
  const shape: number[] = [];
  let item: unknown = list;
  while ((Array.isArray(item) || isNumberArray(item)) && shape.length <= MAX_NESTING) {
    shape.push(item.length);
    item = item[0];
  }
  return typeof item === 'number' ? shape : undefined;
}

function hasShape(item: unknown, shape: readonly number[], axis: number): boolean {
  if (axis === shape.length) return typeof item === 'number';
  if (isNumberArray(item))
    return axis === shape.length - 1 && item.length === shape[axis] && typeof item[0] === 'number';
  return Array.isArray(item) && item.length === shape[axis] && item.every((inner) => hasShape(inner, shape, axis + 1));
}

/** The innermost lists, in row-major order. */
function leavesOf(list: Items, rank: number): Items[] {
  return rank === 1 ? [list] : (list as Items[]).flatMap((inner) => leavesOf(inner, rank - 1));
}

/** Keeps the element type if all lists are typed arrays of one class. A null row leaves `gap` elements unset. */
function joinNumbers(rows: readonly (Items[] | null)[], gap: number): Data {
  const lists = rows.flatMap((row) => row ?? []);
  const isUniform = isNumberArray(lists[0]) && lists.every((list) => list.constructor === lists[0].constructor);
  const gaps = rows.filter((row) => row === null).length * gap;
  const ArrayType = (isUniform ? lists[0].constructor : Float64Array) as Float64ArrayConstructor;
  const joined = new ArrayType(lists.reduce((sum, list) => sum + list.length, gaps));
  let at = 0;
  for (const row of rows) {
    if (row === null) at += gap;
    for (const list of row ?? []) {
      joined.set(list as ArrayLike<number>, at);
      at += list.length;
    }
  }
  return numberData(joined);
}
