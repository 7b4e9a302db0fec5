import {
  DataType,
  Field,
  Float64,
  type Int,
  Int32,
  Int64,
  Schema,
  Struct,
  Timestamp,
  TimeUnit,
  Utf8,
} from 'apache-arrow';
import { emptyTable } from './ipc.ts';
import { isListType, isNumeric, isTemporal, isText, listType, valueTypeOf } from './layout.ts';
import { tensorType } from './tensor.ts';

export function isSameType(left: DataType, right: DataType): boolean {
  return String(left) === String(right) && left.typeId === right.typeId;
}

/** A schema that can hold the values of all these. Columns are matched by name, in order of first appearance. */
export function unifySchemas(schemas: readonly Schema[]): Schema {
  const fields = unifyFields(
    schemas.flatMap((schema) => schema.fields),
    (name, left, right) => {
      throw new TypeError(
        `Column "${name}" is ${left} in some rows and ${right} in others. Convert its values to one type.`,
      );
    },
  );
  return emptyTable(new Schema(fields)).schema;
}

function unifyFields(fields: Field[], onClash: (name: string, left: DataType, right: DataType) => void): Field[] {
  const types = new Map<string, DataType>();
  for (const { name, type } of fields) {
    const known = types.get(name) ?? type;
    const common = commonType(known, type);
    if (common === undefined) onClash(name, known, type);
    types.set(name, common ?? known);
  }
  return [...types].map(([name, type]) => new Field(name, type, true));
}

/** A type that holds the values of both, if there is one. */
export function commonType(left: DataType, right: DataType): DataType | undefined {
  if (isSameType(left, right) || DataType.isNull(right)) return left;
  if (DataType.isNull(left)) return right;
  if (isText(left) && isText(right)) return new Utf8();
  if (DataType.isDictionary(left) || DataType.isDictionary(right)) {
    return commonType(valueTypeOf(left), valueTypeOf(right));
  }
  if (DataType.isInt(left) && DataType.isInt(right)) return [left, right].every(fitsInt32) ? new Int32() : new Int64();
  if (isNumeric(left) && isNumeric(right)) return new Float64();
  if (isTemporal(left) && isTemporal(right)) {
    const stamps = [left, right].filter((type) => DataType.isTimestamp(type));
    const unit = Math.max(TimeUnit.MILLISECOND, ...stamps.map((type) => type.unit));
    return new Timestamp(unit, stamps.find((type) => type.timezone)?.timezone);
  }
  if (isListType(left) && isListType(right)) return commonListType(left, right);
  if (DataType.isStruct(left) && DataType.isStruct(right)) {
    let clashes = false;
    const fields = unifyFields([...left.children, ...right.children], () => {
      clashes = true;
    });
    return clashes ? undefined : new Struct(fields);
  }
  return undefined;
}

function fitsInt32({ bitWidth, isSigned }: Int): boolean {
  return bitWidth < 32 || (bitWidth === 32 && isSigned);
}

function commonListType(left: DataType, right: DataType): DataType | undefined {
  const items = commonType(left.children[0].type, right.children[0].type);
  if (items === undefined) return undefined;
  return DataType.isFixedSizeList(left) && DataType.isFixedSizeList(right) && left.listSize === right.listSize
    ? tensorType(items, left.listSize)
    : listType(items);
}
