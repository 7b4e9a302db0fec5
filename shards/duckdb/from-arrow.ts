import duckdb from '@duckdb/node-bindings';
import { type Data, DataType, DateUnit, Precision, TimeUnit, util, Vector, vectorFromArray } from 'apache-arrow';
import { bitAt, clearBit, fullBitmap } from '../arrow/layout.ts';
import { identifier } from './sql.ts';
import { concatBytes, writeStrings } from './strings.ts';

const INTEGERS = { 8: 'TINYINT', 16: 'SMALLINT', 32: 'INTEGER', 64: 'BIGINT' };
const TIMESTAMPS = ['TIMESTAMP_S', 'TIMESTAMP_MS', 'TIMESTAMP', 'TIMESTAMP_NS'];
const MICROSECONDS_IN = [1_000_000n, 1000n, 1n];
/** DuckDB's largest fixed-size array. Longer ones become lists. */
const MAX_ARRAY_SIZE = 100_000;

/** DuckDB's zoned timestamps count microseconds, so nanoseconds keep their digits and lose their zone. */
function isZoned(type: DataType): boolean {
  return DataType.isTimestamp(type) && Boolean(type.timezone) && type.unit !== TimeUnit.NANOSECOND;
}

function isText(type: DataType): boolean {
  return DataType.isUtf8(type) || DataType.isLargeUtf8(type);
}

function isBinary(type: DataType): boolean {
  return DataType.isBinary(type) || DataType.isLargeBinary(type) || DataType.isFixedSizeBinary(type);
}

export function sqlTypeOf(type: DataType, column: string): string {
  const inner = (index: number, of: DataType = type): string => sqlTypeOf(of.children[index].type, column);
  if (DataType.isDictionary(type)) return sqlTypeOf(type.dictionary, column);
  if (DataType.isNull(type)) return 'INTEGER';
  if (DataType.isBool(type)) return 'BOOLEAN';
  if (DataType.isInt(type)) return (type.isSigned ? '' : 'U') + INTEGERS[type.bitWidth];
  if (DataType.isFloat(type)) return type.precision === Precision.DOUBLE ? 'DOUBLE' : 'FLOAT';
  if (DataType.isDecimal(type) && type.bitWidth === 128) return `DECIMAL(${type.precision}, ${type.scale})`;
  if (DataType.isDate(type)) return type.unit === DateUnit.DAY ? 'DATE' : 'TIMESTAMP_MS';
  if (DataType.isTime(type)) return type.unit === TimeUnit.NANOSECOND ? 'TIME_NS' : 'TIME';
  if (DataType.isTimestamp(type)) return isZoned(type) ? 'TIMESTAMPTZ' : TIMESTAMPS[type.unit];
  if (DataType.isList(type)) return `${inner(0)}[]`;
  if (DataType.isFixedSizeList(type)) return `${inner(0)}[${type.listSize > MAX_ARRAY_SIZE ? '' : type.listSize}]`;
  if (DataType.isMap(type)) return `MAP(${inner(0, type.childType)}, ${inner(1, type.childType)})`;
  if (DataType.isStruct(type)) {
    return `STRUCT(${type.children.map(({ name }, index) => `${identifier(name)} ${inner(index)}`).join(', ')})`;
  }
  if (isText(type)) return 'VARCHAR';
  if (isBinary(type)) return 'BLOB';
  throw new TypeError(
    `Column "${column}" has the type ${type}, which this operation does not support. Drop or convert it.`,
  );
}

/**
 * Copies `count` rows of `data`, from row `from` on, into `vector`. `inherited` marks the rows of a null struct or
 * array: DuckDB expects their members to be null too, where Arrow leaves them undefined.
 */
export function fillVector(
  vector: duckdb.Vector,
  data: Data,
  from: number,
  count: number,
  inherited?: Uint8Array,
): void {
  if (count === 0) return;
  const validity = validityOf(data, from, count, inherited);
  if (DataType.isDictionary(data.type)) {
    fillVector(vector, decoded(data, from, count, validity), 0, count);
    return;
  }
  fillValues(vector, data, from, count, validity);
  if (!validity) return;
  duckdb.vector_ensure_validity_writable(vector);
  duckdb.copy_data_to_vector_validity(vector, 0, validity.buffer as ArrayBuffer, 0, validity.length);
}

function validityOf(data: Data, from: number, count: number, inherited?: Uint8Array): Uint8Array | undefined {
  if (DataType.isNull(data.type)) return fullBitmap(count).fill(0);
  if (data.nullCount === 0) return inherited;
  const validity = inherited?.slice() ?? fullBitmap(count);
  for (let row = 0; row < count; row++) if (!bitAt(data.nullBitmap, data.offset + from + row)) clearBit(validity, row);
  return validity;
}

const dictionaries = new WeakMap<Vector, unknown[]>();

function decoded(data: Data, from: number, count: number, validity?: Uint8Array): Data {
  const dictionary = data.dictionary ?? new Vector([]);
  const entries = dictionaries.get(dictionary) ?? [...dictionary];
  dictionaries.set(dictionary, entries);
  const values = Array.from({ length: count }, (_, row) =>
    validity && !bitAt(validity, row) ? null : entries[Number(data.values[from + row])],
  );
  return vectorFromArray(values, dictionary.type).data[0];
}

function fillValues(vector: duckdb.Vector, data: Data, from: number, count: number, validity?: Uint8Array): void {
  const { type, stride } = data;
  const offsets = (): number[] =>
    data.valueOffsets
      ? Array.from(data.valueOffsets.subarray(from, from + count + 1) as ArrayLike<number | bigint>, Number)
      : Array.from({ length: count + 1 }, (_, row) => (from + row) * stride);
  if (DataType.isNull(type)) return;
  if (isText(type) || isBinary(type)) {
    writeStrings(vector, data.values, offsets());
  } else if (DataType.isStruct(type)) {
    for (const [index, member] of data.children.entries()) {
      fillVector(duckdb.struct_vector_get_child(vector, index), member, from, count, validity);
    }
  } else if (DataType.isFixedSizeList(type) && stride <= MAX_ARRAY_SIZE) {
    const items = validity && fullBitmap(count * stride);
    if (validity && items) {
      for (let item = 0; item < count * stride; item++)
        if (!bitAt(validity, (item / stride) | 0)) clearBit(items, item);
    }
    fillVector(duckdb.array_vector_get_child(vector), data.children[0], from * stride, count * stride, items);
  } else if (data.children.length > 0) {
    fillList(vector, data.children[0], offsets());
  } else {
    copyTo(vector, scalars(data, from, count));
  }
}

function fillList(vector: duckdb.Vector, items: Data, offsets: readonly number[]): void {
  const count = offsets.length - 1;
  const entries = new Uint32Array(count * 4);
  for (let row = 0; row < count; row++) {
    entries[row * 4] = offsets[row] - offsets[0];
    entries[row * 4 + 2] = offsets[row + 1] - offsets[row];
  }
  copyTo(vector, entries);
  const size = offsets[count] - offsets[0];
  duckdb.list_vector_reserve(vector, size);
  duckdb.list_vector_set_size(vector, size);
  fillVector(duckdb.list_vector_get_child(vector), items, offsets[0], size);
}

function scalars({ type, values, offset, stride }: Data, from: number, count: number): ArrayBufferView {
  if (DataType.isBool(type)) {
    return Uint8Array.from({ length: count }, (_, row) => Number(bitAt(values, offset + from + row)));
  }
  const own = values.subarray(from * stride, (from + count) * stride);
  if (DataType.isFloat(type) && type.precision === Precision.HALF) return Float32Array.from(own, util.uint16ToFloat64);
  if ((DataType.isTime(type) || (DataType.isTimestamp(type) && isZoned(type))) && type.unit < TimeUnit.MICROSECOND) {
    return BigInt64Array.from(own, (value: number | bigint) => BigInt(value) * MICROSECONDS_IN[type.unit]);
  }
  if (DataType.isDecimal(type) && type.precision <= 18) {
    const width = type.precision <= 4 ? 2 : type.precision <= 9 ? 4 : 8;
    return concatBytes(
      Array.from({ length: count }, (_, row) => new Uint8Array(own.buffer, own.byteOffset + row * 16, width)),
    );
  }
  return own;
}

function copyTo(vector: duckdb.Vector, { buffer, byteOffset, byteLength }: ArrayBufferView): void {
  duckdb.copy_data_to_vector(vector, 0, buffer as ArrayBuffer, byteOffset, byteLength);
}
