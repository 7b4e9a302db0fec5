/** Times as numbers that compare exactly. A `Date` would round microseconds and nanoseconds. */

import { type Data, DataType, DateUnit, type Field } from 'apache-arrow';
import { DAY_MS } from '../../../src/arithmetic/time.ts';
import { isNumeric, isTemporal, valueTypeOf } from '../../arrow/layout.ts';
import { missingTest, valueReader } from '../../arrow/values.ts';

/** A value in its column's own unit. JavaScript compares a number with a bigint exactly. */
export type Ticks = number | bigint;

export function tickReader(data: Data): (row: number) => Ticks {
  return isTemporal(data.type) ? (row) => data.values[row] : (valueReader(data) as (row: number) => Ticks);
}

export function ticksOfDate(date: Date, type: DataType): Ticks {
  const milliseconds = date.getTime();
  if (!DataType.isTimestamp(type)) {
    return DataType.isDate(type) && type.unit === DateUnit.DAY ? milliseconds / DAY_MS : milliseconds;
  }
  // Arrow's time units start at 0 for seconds, and each is 1,000 times finer than the last.
  return type.unit === 0 ? milliseconds / 1000 : BigInt(milliseconds) * 1000n ** BigInt(type.unit - 1);
}

/** Text would sort 1/10/24 before 1/9/24, and 10 before 9. */
export function requireTimeType({ name, type }: Field, subject: string): void {
  const values = valueTypeOf(type);
  if (isTemporal(type) || isNumeric(values) || DataType.isDecimal(values)) return;
  throw new TypeError(`${subject}: column "${name}" is ${type}. Convert it to dates, timestamps or numbers.`);
}

export function requireTimes(data: Data, column: string, subject: string): void {
  const isMissing = missingTest(data);
  for (let row = 0; row < data.length; row++) {
    if (!isMissing(row)) continue;
    throw new RangeError(
      `${subject}: a row has no value in "${column}", so it has no place in time. Call dropNulls('${column}') first.`,
    );
  }
}
