import { DataType, type Field, Precision, type Schema } from 'apache-arrow';
import type { KeyType } from './key-values.ts';
import { type ColumnKind, describeKind } from './kind-names.ts';

export function kindOf(type: DataType): ColumnKind {
  if (DataType.isDictionary(type)) return kindOf(type.dictionary);
  if (DataType.isInt(type) || DataType.isFloat(type) || DataType.isDecimal(type)) return 'number';
  if (DataType.isTime(type) || DataType.isDuration(type)) return 'number';
  if (DataType.isBool(type)) return 'boolean';
  if (DataType.isDate(type) || DataType.isTimestamp(type)) return 'date';
  if (DataType.isUtf8(type) || DataType.isLargeUtf8(type)) return 'text';
  if (DataType.isNull(type)) return 'empty';
  if (isList(type)) return ['number', 'boolean', 'empty'].includes(kindOf(leafOf(type))) ? 'list' : 'other';
  if (DataType.isStruct(type) && type.children.some((field: Field) => field.name === 'pixels')) return 'image';
  return 'other';
}

export function isList(type: DataType): boolean {
  return DataType.isFixedSizeList(type) || DataType.isList(type);
}

/** The element type of a list, however deeply nested. */
export function leafOf(type: DataType): DataType {
  return isList(type) ? leafOf(type.children[0].type) : type;
}

/** The number of values in a row, or `undefined` for variable-length lists. */
export function widthOf(type: DataType): number | undefined {
  if (DataType.isList(type)) return undefined;
  if (!DataType.isFixedSizeList(type)) return 1;
  const inner = widthOf(type.children[0].type);
  return inner === undefined ? undefined : inner * type.listSize;
}

export function typesOf(schema: Schema): Map<string, DataType> {
  return new Map(schema.fields.map((field) => [field.name, field.type]));
}

/** Completes "the column holds …". */
export function describeType(type: DataType): string {
  const kind = kindOf(type);
  return kind === 'other' ? `values of type ${type}` : describeKind(kind);
}

export function keyTypeOf(type: DataType): KeyType {
  if (DataType.isDictionary(type)) return keyTypeOf(type.dictionary);
  if (DataType.isInt(type)) return `${type.isSigned ? 'Int' : 'Uint'}${type.bitWidth}`;
  if (DataType.isFloat(type) && type.precision === Precision.SINGLE) return 'Float32';
  if (DataType.isBool(type)) return 'Bool';
  return kindOf(type) === 'number' ? 'Float64' : 'Utf8';
}
