import { Data, DataType, type Decimal, Field, List, Type, vectorFromArray } from 'apache-arrow';

/** How a type lays out its values. `other` covers rare types, which go through Arrow's slower builders. */
export type ArrowLayout = 'null' | 'bits' | 'fixed' | 'bytes' | 'list' | 'tensor' | 'struct' | 'dictionary' | 'other';

const LAYOUTS: Partial<Record<Type, ArrowLayout>> = {
  [Type.Null]: 'null',
  [Type.Bool]: 'bits',
  [Type.Int]: 'fixed',
  [Type.Float]: 'fixed',
  [Type.Decimal]: 'fixed',
  [Type.Date]: 'fixed',
  [Type.Time]: 'fixed',
  [Type.Timestamp]: 'fixed',
  [Type.Interval]: 'fixed',
  [Type.Duration]: 'fixed',
  [Type.FixedSizeBinary]: 'fixed',
  [Type.Utf8]: 'bytes',
  [Type.Binary]: 'bytes',
  [Type.List]: 'list',
  [Type.Map]: 'list',
  [Type.FixedSizeList]: 'tensor',
  [Type.Struct]: 'struct',
  [Type.Dictionary]: 'dictionary',
};

export function arrowLayoutOf(type: DataType): ArrowLayout {
  return LAYOUTS[type.typeId as Type] ?? 'other';
}

/** The type of a column's values: for a dictionary, that of its entries. */
export function valueTypeOf(type: DataType): DataType {
  return DataType.isDictionary(type) ? type.dictionary : type;
}

export function isText(type: DataType): boolean {
  const values = valueTypeOf(type);
  return DataType.isUtf8(values) || DataType.isLargeUtf8(values) || DataType.isUtf8View(values);
}

export function isNumeric(type: DataType): boolean {
  return DataType.isInt(type) || DataType.isFloat(type);
}

export function isTemporal(type: DataType): boolean {
  return DataType.isDate(type) || DataType.isTimestamp(type);
}

export function isListType(type: DataType): boolean {
  return DataType.isList(type) || DataType.isFixedSizeList(type);
}

export function listType(items: DataType): List {
  return new List(new Field('item', items, true));
}

export function bitAt(bits: Uint8Array, index: number): boolean {
  return (bits[index >> 3] & (1 << (index & 7))) !== 0;
}

export function packBits(length: number, isSet: (index: number) => boolean): Uint8Array {
  const bits = new Uint8Array((length + 7) >> 3);
  for (let index = 0; index < length; index++) if (isSet(index)) bits[index >> 3] |= 1 << (index & 7);
  return bits;
}

export function clearBit(bits: Uint8Array, index: number): void {
  bits[index >> 3] &= ~(1 << (index & 7));
}

/** A bitmap with every bit set, padded to the 64-bit words that both Arrow and DuckDB read. */
export function fullBitmap(length: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(Math.ceil(length / 64) * 8).fill(0xff);
}

/** Collects the null rows of a column that is being built. */
export class NullRows {
  readonly #rows: number[] = [];

  add(row: number): void {
    this.#rows.push(row);
  }

  finish(length: number): { length: number; nullCount: number; nullBitmap?: Uint8Array } {
    if (this.#rows.length === 0) return { length, nullCount: 0 };
    const nullBitmap = fullBitmap(length);
    for (const row of this.#rows) clearBit(nullBitmap, row);
    return { length, nullCount: this.#rows.length, nullBitmap };
  }
}

export interface Parts {
  /** Absent when there are no nulls. */
  readonly validity?: Uint8Array;
  readonly values?: ArrayBufferView;
  readonly offsets?: Int32Array;
  readonly children?: Data[];
  readonly dictionary?: Data['dictionary'];
}

export function dataOf(type: DataType, length: number, parts: Parts = {}): Data {
  const { validity = new Uint8Array(0), values, offsets, children, dictionary } = parts;
  const nulls = DataType.isNull(type) ? length : validity.length > 0 ? -1 : 0;
  return new Data(type, 0, length, nulls, [offsets, values, validity] as never, children, dictionary);
}

export function builtFrom(values: readonly unknown[], type: DataType): Data {
  if (DataType.isUnion(type)) {
    throw new TypeError(
      `Rows with a value of type ${type} cannot be copied. Leave that column out, or make it a struct.`,
    );
  }
  return vectorFromArray(values as unknown[], type).data[0];
}

/** Arrow's builders cannot copy a `LargeList`, so it is converted to a `List`, which our kernels can copy. */
export function largeListAsList(data: Data): Data {
  const offsets = new Int32Array(data.length + 1).map((_, row) => Number(data.valueOffsets[row] ?? 0));
  checkOffset(Number(data.valueOffsets[data.length] ?? 0));
  return withOffsets(data, new List(data.type.children[0]), offsets);
}

export function asLargeList(list: Data, type: DataType): Data {
  return withOffsets(list, type, BigInt64Array.from(list.valueOffsets as Int32Array, BigInt));
}

function withOffsets(data: Data, type: DataType, offsets: Int32Array | BigInt64Array): Data {
  const buffers = [offsets, undefined, data.nullBitmap] as never;
  return new Data(type, data.offset, data.length, data.nullCount, buffers, data.children);
}

/** The nearest double to a decimal of any width. Arrow's own conversion is right for 128 bits only. */
export function decimalAt({ type, values, stride }: Data, row: number): number {
  let digits = 0n;
  for (let word = stride - 1; word >= 0; word--) digits = (digits << 32n) | BigInt(values[row * stride + word]);
  return Number(`${BigInt.asIntN(32 * stride, digits)}e${-(type as Decimal).scale}`);
}

/** Arrow's offsets are 32-bit. */
export function checkOffset(total: number): void {
  if (total < 2 ** 31) return;
  throw new RangeError('A text or list column would exceed 2 GiB in one partition. Use more partitions.');
}

export function checkColumnBytes(column: string, total: number): void {
  if (total < 2 ** 31) return;
  throw new RangeError(`Column "${column}" has more than 2 GiB in one partition. Use more partitions.`);
}

/** The offsets of a text or list column, given the size of each row. */
export function offsetsFromSizes(length: number, sizeOf: (row: number) => number): Int32Array {
  const offsets = new Int32Array(length + 1);
  let total = 0;
  for (let row = 0; row < length; row++) {
    total += sizeOf(row);
    offsets[row + 1] = total;
  }
  checkOffset(total);
  return offsets;
}
