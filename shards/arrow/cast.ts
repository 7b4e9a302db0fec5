import { type Data, DataType, DateUnit, Precision, type Schema, type Table, Vector } from 'apache-arrow';
import { DAY_MS } from '../../src/arithmetic/time.ts';
import { concatData } from './concat-data.ts';
import { builtFrom, dataOf, isListType, isNumeric, packBits } from './layout.ts';
import { columnsOf, tableOf } from './table.ts';
import { NO_ROW, takeData } from './take.ts';
import { isSameType } from './unify.ts';

/** Casts a table to a schema from `unifySchemas`. Columns that the table lacks are filled with nulls. */
export function conformTable(table: Table, schema: Schema): Table {
  const columns = new Map(columnsOf(table));
  return tableOf(
    schema.fields.map(({ name, type }) => {
      const data = columns.get(name);
      return [name, data === undefined ? nullData(type, table.numRows) : widen(data, type, name)];
    }),
    table.numRows,
  );
}

function nullData(type: DataType, length: number): Data {
  return takeData(concatData([], type), new Uint32Array(length).fill(NO_ROW));
}

/** Replaces a dictionary's codes by its values. */
export function decoded(data: Data): Data {
  if (data.dictionary === undefined) return data;
  const codes = new Uint32Array(data.length);
  for (let row = 0; row < data.length; row++) codes[row] = data.getValid(row) ? Number(data.values[row]) : NO_ROW;
  return takeData(concatData(data.dictionary.data, data.dictionary.type), codes);
}

/** Casts to a type from `commonType`. Throws if the cast would change a value. */
export function widen(data: Data, type: DataType, column: string): Data {
  if (isSameType(data.type, type)) return data;
  if (data.nullCount === data.length) return nullData(type, data.length);
  if (data.dictionary !== undefined) return widen(decoded(data), type, column);
  const { length } = data;
  const validity = data.nullCount > 0 ? packBits(length, (row) => data.getValid(row)) : undefined;
  if (isNumeric(type)) return dataOf(type, length, { validity, values: widenNumbers(data, type, column) });
  if (DataType.isTimestamp(type)) {
    const factor = nanosecondsPerTick(data.type) / nanosecondsPerTick(type);
    const values = new BigInt64Array(length);
    for (let row = 0; row < length; row++) {
      if (!data.getValid(row)) continue;
      const ticks = BigInt(data.values[row]) * factor;
      values[row] = ticks;
      if (values[row] !== ticks) throw doesNotFit(column, new Vector([data]).get(row), type);
    }
    return dataOf(type, length, { validity, values });
  }
  if (DataType.isStruct(type)) {
    const children = type.children.map(({ name, type: wanted }) => {
      const child = data.children[data.type.children.findIndex((field) => field.name === name)];
      return child === undefined ? nullData(wanted, length) : widen(child, wanted, column);
    });
    return dataOf(type, length, { validity, children });
  }
  if (isListType(type)) {
    const offsets = DataType.isFixedSizeList(type)
      ? undefined
      : (data.valueOffsets ?? Int32Array.from({ length: length + 1 }, (_, row) => row * data.stride));
    const children = [widen(data.children[0], type.children[0].type, column)];
    return dataOf(type, length, { validity, offsets, children });
  }
  return builtFrom([...new Vector([data])], type);
}

function widenNumbers(data: Data, type: DataType, column: string): ArrayBufferView {
  const isHalf = DataType.isFloat(data.type) && data.type.precision === Precision.HALF;
  const source = isHalf ? [...new Vector([data])] : data.values;
  const values = new type.ArrayType(data.length);
  const convert = values instanceof BigInt64Array ? BigInt : Number;
  for (let row = 0; row < data.length; row++) {
    if (!data.getValid(row)) continue;
    values[row] = convert(source[row]);
    if (typeof source[row] === 'bigint' && BigInt(values[row]) !== source[row]) {
      throw doesNotFit(column, source[row], type);
    }
  }
  return values;
}

function nanosecondsPerTick(type: DataType): bigint {
  if (DataType.isTimestamp(type)) return 1000n ** BigInt(3 - type.unit);
  return BigInt(DataType.isDate(type) && type.unit === DateUnit.DAY ? DAY_MS : 1) * 1_000_000n;
}

function doesNotFit(column: string, value: unknown, type: DataType): Error {
  return new RangeError(
    `Column "${column}" must become ${type} to match other rows, but that type cannot hold its value ${value} exactly. ` +
      'Convert the values to one type first.',
  );
}
