import { type Data, DataType, DateUnit, Precision, type Table, TimeUnit, Vector } from 'apache-arrow';
import { decimalAt } from '../../arrow/layout.ts';
import { DAY_MS, tabulate } from './source.ts';

const MS_PER_UNIT: Record<TimeUnit, [times: number, over: number]> = {
  [TimeUnit.SECOND]: [1000, 1],
  [TimeUnit.MILLISECOND]: [1, 1],
  [TimeUnit.MICROSECOND]: [1, 1000],
  [TimeUnit.NANOSECOND]: [1, 1_000_000],
};

/** A stored partition has exactly one chunk per column. */
export function columnOf(table: Table, name: string): Data {
  return (table.getChild(name) as Vector).data[0];
}

/**
 * A column's values with NaN for null, booleans as 0 and 1, and dates, times and durations in milliseconds.
 * The result may share the column's memory.
 */
export function numbersOf(data: Data): ArrayLike<number> {
  const { type, length } = data;
  if (DataType.isNull(type) || data.nullCount === length) return new Float64Array(length).fill(Number.NaN);
  const values = valuesOf(data);
  if (data.nullCount === 0) return values;
  const masked = Float64Array.from(values);
  for (let row = 0; row < length; row++) if (!data.getValid(row)) masked[row] = Number.NaN;
  return masked;
}

function valuesOf(data: Data): ArrayLike<number> {
  const { type, length } = data;
  if (DataType.isDictionary(type)) {
    const entries = (data.dictionary as Vector).data.flatMap((chunk) => Array.from(numbersOf(chunk)));
    return tabulate(length, (row) => entries[Number(data.values[row])]);
  }
  if (DataType.isDate(type)) return scaled(data, type.unit === DateUnit.DAY ? DAY_MS : 1, 1);
  if (DataType.isTimestamp(type) || DataType.isTime(type) || DataType.isDuration(type)) {
    return scaled(data, ...MS_PER_UNIT[type.unit as TimeUnit]);
  }
  if (DataType.isInt(type)) return type.bitWidth === 64 ? scaled(data, 1, 1) : data.values.subarray(0, length);
  if (DataType.isFloat(type) && type.precision !== Precision.HALF) return data.values.subarray(0, length);
  const vector = new Vector([data]);
  if (DataType.isDecimal(type)) return tabulate(length, (row) => decimalAt(data, row));
  return tabulate(length, (row) => Number(vector.get(row)));
}

function scaled({ values, length }: Data, times: number, over: number): Float64Array {
  const numbers = new Float64Array(length);
  for (let row = 0; row < length; row++) numbers[row] = (Number(values[row]) * times) / over;
  return numbers;
}
