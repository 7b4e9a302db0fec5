/** Converts columns to types that other Arrow and Parquet readers, which are stricter than ours, can open. */
import {
  Binary,
  Data,
  DataType,
  DateUnit,
  Field,
  Float32,
  Int32,
  List,
  Map_,
  Precision,
  Schema,
  Struct,
  type Table,
  TimeMicrosecond,
  TimestampMillisecond,
  TimeUnit,
  Utf8,
} from 'apache-arrow';
import { decoded, widen } from '../arrow/cast.ts';
import { columnsOf, tableOf } from '../arrow/table.ts';
import { reporter } from '../core/remote.ts';

/**
 * Decodes dictionaries at any depth, because each partition has its own and a file needs one for all rows. In the
 * columns `withNullLists`, fixed-size lists become plain lists, since pyarrow cannot read a null one from Parquet.
 */
export function portableTable(table: Table, withNullLists: readonly string[] = []): Table {
  return tableOf(
    columnsOf(table).map(([name, data]) => [name, portable(data, name, withNullLists.includes(name))]),
    table.numRows,
  );
}

function portable(given: Data, column: string, hasNullLists: boolean): Data {
  const plain = decoded(given);
  const data =
    hasNullLists && DataType.isFixedSizeList(plain.type)
      ? widen(plain, new List(plain.type.children[0]), column)
      : plain;
  if (data.children.length === 0) return data;
  const children = data.children.map((child) => portable(child, column, hasNullLists));
  if (DataType.isMap(data.type)) {
    const [entries] = children;
    if (entries.children[0].nullCount > 0) throw new TypeError(`Column "${column}" is a map with a null key. Drop it.`);
    const type = mapOf(data.type, entries.type);
    return retyped(data, type, [retyped(entries, type.childType, entries.children)]);
  }
  const types = children.map(({ type }) => type);
  return retyped(data, containerOf(data.type, types), children);
}

function retyped(data: Data, type: DataType, children: Data[]): Data {
  return new Data(type, data.offset, data.length, data.nullCount, data, children);
}

/** The standard forbids a nullable key, and Polars reads such keys from Parquet as empty. */
function mapOf({ children: [{ name }], keysSorted }: Map_, { children: [key, value] }: DataType): Map_ {
  return new Map_(new Field(name, new Struct([key.clone({ nullable: false }), value]), false), keysSorted);
}

/** Members are declared nullable, since a null row may leave nulls in them, and DuckDB stores them so. */
function containerOf(type: DataType, members: readonly DataType[]): DataType {
  const fields = type.children.map((field, index) => field.clone({ type: members[index], nullable: true }));
  // Arrow has no general way to copy a type with other children.
  return Object.assign(Object.create(Object.getPrototypeOf(type)), type, { children: fields });
}

/**
 * The types in which DuckDB stores these columns in Parquet. Readers trust a file's Arrow schema: if it differs from
 * the stored types, Polars fails or misreads the values.
 */
export function parquetSchemaOf({ fields }: Schema): Schema {
  return new Schema(fields.map((field) => field.clone({ type: stored(field.type) })));
}

function stored(type: DataType): DataType {
  if (DataType.isNull(type)) return new Int32();
  if (DataType.isFloat(type) && type.precision === Precision.HALF) return new Float32();
  if (DataType.isDate(type) && type.unit === DateUnit.MILLISECOND) return new TimestampMillisecond();
  if (DataType.isTime(type)) return type.unit === TimeUnit.NANOSECOND ? new Utf8() : new TimeMicrosecond();
  if (DataType.isFixedSizeBinary(type)) return new Binary();
  if (!type.children?.length) return type;
  const members = type.children.map((field) => stored(field.type));
  if (DataType.isMap(type)) return mapOf(type, members[0]);
  return containerOf(type, members);
}

export function hasFixedList(type: DataType): boolean {
  return DataType.isFixedSizeList(type) || (type.children ?? []).some((field) => hasFixedList(field.type));
}

/** The columns in which a fixed-size list, or a value that contains one, is null. */
export const findNullLists = reporter('findNullLists', (table, _: null): string[] => {
  const hasNullList = (data: Data): boolean =>
    hasFixedList(data.type) && (data.nullCount > 0 || data.children.some(hasNullList));
  return columnsOf(table).flatMap(([name, data]) => (hasNullList(data) ? [name] : []));
});
