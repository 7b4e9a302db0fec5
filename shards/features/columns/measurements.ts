import { type ColumnFormat, familyOf, markedValues } from '../../readers/text/format.ts';
import { quote, type ValueFaults } from '../faults.ts';
import { PLAIN_NUMBERS, unreadable, valueFromText } from './from-text.ts';
import { type Categories, type ColumnSource, MISSING, tabulate } from './source.ts';

export const INFINITE = {
  found: 'infinite {value}',
  fix: 'Replace them with null or a finite number, or drop those rows.',
};

/** Reads a column of numbers or dates, with NaN for missing values. Text is parsed according to `format`. */
export function measurementsOf(
  source: ColumnSource,
  column: string,
  faults: ValueFaults,
  format: ColumnFormat = PLAIN_NUMBERS,
): ArrayLike<number> {
  const subject = `Column "${column}"`;
  const numbers =
    source.kind(column) === 'text'
      ? parsedNumbers(source.categories(column), format, subject, faults)
      : source.numbers(column);
  const marked = markedNumbers(format);
  const isInfinite = (value: number): boolean => Math.abs(value) === Infinity && !marked.includes(value);
  faults.addWhere(numbers, isInfinite, { subject, ...INFINITE });
  if (marked.length === 0) return numbers;
  const missing = numbers instanceof Float32Array ? [...marked, ...marked.map(Math.fround)] : marked;
  return tabulate(numbers.length, (row) => (missing.includes(numbers[row]) ? Number.NaN : numbers[row]));
}

const markedByFormat = new WeakMap<ColumnFormat, readonly number[]>();

/** The format's null markers as numbers. Cached, because a predictor reads one value at a time. */
function markedNumbers(format: ColumnFormat): readonly number[] {
  const marked =
    markedByFormat.get(format) ??
    markedValues(format.nullValues ?? [], familyOf(format.type), format).map(({ number }) => number);
  markedByFormat.set(format, marked);
  return marked;
}

function parsedNumbers(
  { codes, keys }: Categories,
  format: ColumnFormat,
  subject: string,
  faults: ValueFaults,
): Float64Array {
  const values = keys.map((key) => valueFromText(key, format));
  return tabulate(codes.length, (row) => {
    if (codes[row] === MISSING) return Number.NaN;
    const value = values[codes[row]];
    if (typeof value === 'object') return value.number;
    faults.add({ subject, example: quote(keys[codes[row]]), ...unreadable(value, format) });
    return Number.NaN;
  });
}

/** The z-score, or 0 if the fitted column was constant. NaN stays NaN in both cases. */
export function standardise(value: number, mean: number, deviation: number): number {
  return deviation === 0 ? value * 0 + 0 : (value - mean) / deviation;
}
