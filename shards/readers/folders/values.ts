/** Infers a folder column's type from all of its values, by Spark's rules. */
import * as arrow from 'apache-arrow';
import { DAY_MS } from '../../../src/arithmetic/time.ts';
import { builtFrom, dataOf, packBits } from '../../arrow/layout.ts';
import type { ColumnType } from '../text/values.ts';

/** Dates and timestamps are nanoseconds since 1970. */
export type FolderValue = string | number | bigint | boolean;

const WHOLE = /^[+-]?\d+$/;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const INFINITE = /^[+-]?inf(inity)?$/i;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?Z?)?$/;
const MILLISECOND = 1_000_000n;
const DAY = BigInt(DAY_MS) * MILLISECOND;

function wholeOf(text: string, bits: number): bigint | undefined {
  const value = WHOLE.test(text) ? BigInt(text) : undefined;
  return value !== undefined && BigInt.asIntN(bits, value) === value ? value : undefined;
}

function floatOf(text: string): number | undefined {
  if (/^nan$/i.test(text)) return Number.NaN;
  if (INFINITE.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  return DECIMAL.test(text) && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

function timeOf(text: string): bigint | undefined {
  const [, day, time = '00:00:00', fraction = ''] = TIME.exec(text) ?? [];
  const date = new Date(`${day}T${time}Z`);
  // `Date` rolls an invalid day such as 30 February over into the next month.
  if (day === undefined || !date.toJSON()?.startsWith(day)) return undefined;
  return BigInt(date.getTime()) * MILLISECOND + BigInt(fraction.padEnd(9, '0'));
}

/** Each parser returns undefined for text that is not a valid value of its type. */
export const PARSERS: Readonly<Record<ColumnType, (text: string) => FolderValue | undefined>> = {
  string: (text) => text,
  int32: (text) => wholeOf(text, 32),
  int64: (text) => wholeOf(text, 64),
  float32: floatOf,
  float64: floatOf,
  boolean: (text) => (/^(true|false)$/i.test(text) ? text.length === 4 : undefined),
  date: (text) => (text.length === 10 ? timeOf(text) : undefined),
  timestamp: timeOf,
};

/** The first type that can hold all these distinct texts as distinct values. So 1.1 and 1.10 together stay text. */
export function typeOf(texts: readonly string[]): ColumnType {
  const holdsAll = (type: ColumnType): boolean => {
    const values = new Set(texts.map(PARSERS[type]));
    return !values.has(undefined) && values.size === texts.length;
  };
  // "Nan" without any number is a name, and a long run of digits is an id that a double would round.
  const mayBeFloats =
    texts.some((text) => DECIMAL.test(text)) &&
    texts.every((text) => !WHOLE.test(text) || Number.isSafeInteger(Number(text)));
  const types = ['int32', 'int64', 'float64', 'date', 'timestamp'] as const;
  return types.find((type) => (type !== 'float64' || mayBeFloats) && holdsAll(type)) ?? 'string';
}

/** Every text must be a valid value of the type. Without a type, all rows are null. */
export function dataOfTexts(texts: readonly (string | null)[], type: ColumnType | undefined): arrow.Data {
  const { length } = texts;
  if (type === undefined) return dataOf(new arrow.Null(), length);
  const values = texts.map((text) => (text === null ? null : PARSERS[type](text)));
  if (type === 'string') return builtFrom(values, new arrow.Utf8());
  if (type === 'boolean') return builtFrom(values, new arrow.Bool());
  const validity = values.includes(null) ? packBits(length, (row) => values[row] !== null) : undefined;
  const column = (arrowType: arrow.DataType, convert: (value: bigint) => number | bigint): arrow.Data =>
    dataOf(arrowType, length, {
      validity,
      values: arrowType.ArrayType.from(values, (own: bigint) => convert(own ?? 0n)),
    });
  if (type === 'date') return column(new arrow.DateDay(), (value) => Number(value / DAY));
  if (type === 'int64') return column(new arrow.Int64(), BigInt);
  if (type !== 'timestamp') {
    return column(new { int32: arrow.Int32, float32: arrow.Float32, float64: arrow.Float64 }[type](), Number);
  }
  const ticks = [MILLISECOND, 1000n, 1n];
  const finer = ticks.findIndex((tick) => values.every((value) => ((value ?? 0n) as bigint) % tick === 0n));
  const zone = texts.some((text) => text?.endsWith('Z')) ? 'UTC' : null;
  return column(new arrow.Timestamp(arrow.TimeUnit.MILLISECOND + finer, zone), (value) => value / ticks[finer]);
}
