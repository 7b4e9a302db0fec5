import { type Data, DataType, DateUnit, Precision, type Table, TimeUnit, Vector } from 'apache-arrow';
import { DAY_MS } from '../../../src/arithmetic/time.ts';
import { decimalAt } from '../../arrow/layout.ts';
import type { ValueFaults } from '../faults.ts';
import { isList } from './kind.ts';
import { tabulate, wrongLength } from './source.ts';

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

/**
 * Flattens a column of numbers or lists, row-major with `width` values per row. A null row is filled with NaN. Rows of
 * another length are reported to `faults`, and the result is then empty.
 */
export function flatNumbersOf(data: Data, width: number, subject: string, faults: ValueFaults): ArrayLike<number> {
  if (!isList(data.type)) return numbersOf(data);
  const { leaf, bounds, absent } = descend(data);
  let fits = true;
  for (let row = 0; row < data.length; row++) {
    const length = bounds[row + 1] - bounds[row];
    if (absent[row] || length === width) continue;
    fits = false;
    faults.add(wrongLength(subject, width, length));
  }
  if (!fits) return [];
  const values = numbersOf(leaf.slice(bounds[0], bounds[data.length] - bounds[0]));
  if (!absent.includes(1)) return values;
  const padded = new Float64Array(data.length * width).fill(Number.NaN);
  for (let row = 0; row < data.length; row++) {
    if (absent[row]) continue;
    for (let i = 0; i < width; i++) padded[row * width + i] = values[bounds[row] - bounds[0] + i];
  }
  return padded;
}

/** Row r's values are `leaf` from `bounds[r]` to `bounds[r + 1]`. A null list at any depth makes its row absent. */
function descend(data: Data): { leaf: Data; bounds: Uint32Array; absent: Uint8Array } {
  let bounds = new Uint32Array(data.length + 1).map((_, row) => row);
  const absent = new Uint8Array(data.length);
  let level = data;
  for (; isList(level.type); level = level.children[0]) {
    if (level.nullCount > 0) {
      for (let row = 0; row < data.length; row++) {
        for (let i = bounds[row]; i < bounds[row + 1]; i++) if (!level.getValid(i)) absent[row] = 1;
      }
    }
    const { type, valueOffsets } = level;
    bounds = bounds.map((index) => (DataType.isFixedSizeList(type) ? index * type.listSize : valueOffsets[index]));
  }
  return { leaf: level, bounds, absent };
}
