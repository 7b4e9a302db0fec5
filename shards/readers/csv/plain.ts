/**
 * The fast lane. Most blocks hold nothing that earlier rows have not shown, and one regular expression can prove it.
 * DuckDB's forgiving casts are then exact, so it converts the values too, at a third of the cost.
 */

import type { ColumnSoFar, Converted } from '../text/parse.ts';
import { CR, LF } from '../text/place.ts';
import { Shape } from '../text/shapes.ts';
import { readValue } from '../text/values.ts';
import type { CsvLayout } from './layout.ts';

/** A spelling that DuckDB reads as `readValue` does, and that cannot change the column's type. */
interface Form extends Converted {
  readonly pattern: string;
  readonly sqlType: string;
}

export interface PlainBlock {
  readonly records: number;
  /** For each field of a row. Undefined where it stays text. */
  readonly forms: readonly (Form | undefined)[];
  /** Options of DuckDB's `read_csv`. */
  readonly decimal: string;
  readonly lineEnd: '\\n' | '\\r\\n';
  readonly nulls: readonly string[];
  readonly quotedNulls: boolean;
}

/** More runs of different fields than this would make the expression too large to compile. */
const MOST_RUNS = 400;
const DAY = String.raw`[1-9]\d{3}-\d\d-\d\d`;
const TIME = String.raw`[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,3})?`;

/** For a pattern that is matched against bytes. */
function escaped(text: string): string {
  return [...Buffer.from(text)].map((byte) => `\\x${byte.toString(16).padStart(2, '0')}`).join('');
}

function formOf({ reading, has }: ColumnSoFar, decimal: string): Form | undefined {
  const { type } = reading;
  if (type === 'date' && has(Shape.date)) return { shape: Shape.date, sqlType: 'DATE', pattern: DAY };
  if (type === 'timestamp' && has(Shape.date) && has(reading.zoned ? Shape.zonedTime : Shape.localTime)) {
    return { shape: Shape.date, sqlType: 'TIMESTAMP', pattern: DAY + TIME + (reading.zoned ? 'Z' : '') };
  }
  if (type !== 'int32' && type !== 'float32' && type !== 'float64') return undefined;
  if (type !== 'int32' || !reading.fixed) {
    const [fraction, either] = decimal === '.' ? [Shape.point, Shape.pointOrGroup] : [Shape.comma, Shape.commaOrGroup];
    const mark = escaped(decimal);
    const whole = String.raw`-?(?:[1-9]\d{0,14}|0)`;
    const double = (shape: Shape, pattern: string): Form => ({ shape, sqlType: 'DOUBLE', pattern });
    // A number that may be too large for a float32 has to be checked by itself.
    const exponent = type === 'float32' ? String.raw`-\d\d?|\+?[01]?\d` : String.raw`[-+]?\d\d?`;
    if (reading.decimal === decimal && has(fraction))
      return double(fraction, String.raw`${whole}(?:${mark}\d{1,40})?(?:[eE](?:${exponent}))?`);
    if (reading.decimal === decimal && has(either))
      return double(either, String.raw`-?(?:[1-9]\d{0,2}${mark}\d{3}|[1-9]\d{0,14}|0)`);
    if (has(Shape.whole)) return double(Shape.whole, whole);
  }
  return has(Shape.int32)
    ? { shape: Shape.int32, sqlType: 'INTEGER', pattern: String.raw`-?(?:[1-9]\d{0,8}|1\d{9})|0` }
    : undefined;
}

/** `columns` has an entry for each field of a row, which is undefined if nobody wants it. */
export function asPlain(
  bytes: Buffer,
  layout: CsvLayout,
  columns: readonly (ColumnSoFar | undefined)[],
): PlainBlock | undefined {
  const wanted = columns.filter((column) => column !== undefined);
  const isUsual = layout.sep !== ' ' && layout.escape === layout.quote && columns.length > 1;
  const markers = new Set(wanted.flatMap(({ reading }) => reading.markers));
  // A marker such as -999 would pass for a value.
  if (
    !isUsual ||
    [...markers].some(
      (marker) =>
        !/^[^\s"',;|]+$/.test(marker) || marker.includes(layout.sep) || readValue(marker).shape !== Shape.word,
    )
  )
    return undefined;
  const decimal = layout.sep !== ',' && wanted.some(({ reading }) => reading.decimal === ',') ? ',' : '.';
  const forms = columns.map((column) => column && formOf(column, decimal));
  if (decimal === layout.sep || forms.some((form) => form && /[-+:\w]/.test(layout.sep))) return undefined;
  const nulls = [...markers].filter((marker) => columns.some((column, index) => forms[index] && column?.marks(marker)));
  const isCrlf = bytes[bytes.indexOf(LF) - 1] === CR;
  const text = bytes.toString('latin1');
  // DuckDB reads "" as null in all columns or in none, where it is missing among numbers but empty among text.
  for (const quotedNulls of [false, true]) {
    const fields = columns.map((column, index) => fieldPattern(layout, column, forms[index], nulls, quotedNulls));
    const records = countRecords(text, layout, fields, isCrlf ? '\\r\\n' : '\\n');
    if (records !== undefined)
      return { records, forms, decimal, lineEnd: isCrlf ? '\\r\\n' : '\\n', nulls, quotedNulls };
  }
  return undefined;
}

function fieldPattern(
  layout: CsvLayout,
  column: ColumnSoFar | undefined,
  form: Form | undefined,
  nulls: readonly string[],
  quotedNulls: boolean,
): string {
  const [sep, quote] = [escaped(layout.sep), escaped(layout.quote)];
  if (form !== undefined) {
    const inQuotes = quote ? [`${quote}(?:${form.pattern})${quotedNulls ? '?' : ''}${quote}`] : [];
    return `(?:${[form.pattern, ...inQuotes, ...nulls.filter((marker) => column?.marks(marker)).map(escaped), ''].join('|')})`;
  }
  const bare = String.raw`[^${sep}${quote} \t\r\n][^${sep}\r\n]*(?<![ \t])`;
  const any = `(?:${bare}${quote && `|(?:${quote}[^${quote}]*${quote})+`}|)`;
  if (column === undefined) return any;
  const kept = nulls.filter((marker) => !column.marks(marker)).map(escaped);
  if (quotedNulls && quote) kept.push(...[...kept, ''].map((marker) => quote + marker + quote));
  return kept.length === 0 ? any : String.raw`(?!(?:${kept.join('|')})(?:[${sep}\r\n]|$))${any}`;
}

/** Undefined if some record does not match. */
function countRecords(text: string, layout: CsvLayout, fields: readonly string[], lineEnd: string): number | undefined {
  const sep = escaped(layout.sep);
  const runs: [pattern: string, count: number][] = [];
  for (const field of fields.slice(0, -1)) {
    const last = runs.at(-1);
    if (last?.[0] === field) last[1]++;
    else runs.push([field, 1]);
  }
  if (runs.length > MOST_RUNS) return undefined;
  const end = `(?:${lineEnd}|$)`;
  const notRecord = `${sep}*${end}${layout.comment && `|${escaped(layout.comment)}`}`;
  const leading = runs.map(([field, count]) => `(?:${field}${sep}){${count}}`).join('');
  const record = new RegExp(`(?!${notRecord})${leading}${fields.at(-1)}${end}(?:${lineEnd})*`, 'y');
  let records = 0;
  for (; record.lastIndex < text.length; records++) if (!record.test(text)) return undefined;
  return records;
}
