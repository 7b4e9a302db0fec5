/** How a column was written in a model's training data, and how that resolves ambiguous values in later data. */
import { DATES, NUMBERS, type ParsedValue, type Spelling, ValueForm } from './forms.ts';
import { type ColumnType, DEFAULT_SPELLING, readValue } from './values.ts';

/** Plain data. A decimal mark or date order is absent when the training data did not show one. */
export interface ColumnFormat extends Partial<Spelling> {
  readonly type: ColumnType;
  readonly nullValues?: readonly string[];
}

export type TypeFamily = 'text' | 'number' | 'boolean' | 'date';

export function familyOf(type: ColumnType): TypeFamily {
  if (type === 'date' || type === 'timestamp') return 'date';
  return type === 'string' ? 'text' : type === 'boolean' ? type : 'number';
}

/** The forms that are valid in a column known to hold numbers or booleans. There, 007 is 7 and true is 1. */
export const QUANTITIES: readonly ValueForm[] = [...NUMBERS, ValueForm.code, ValueForm.boolean];
/** The same for a column known to hold dates. */
export const TIMES: readonly ValueForm[] = [...DATES, ValueForm.shortYear];

/**
 * The decimal mark for 1.234 or 1,234 without looking at other values, or undefined if that would be a guess. Text from
 * another kind of source than the training file may follow another convention, so the mark is never taken for a
 * thousands separator. `separator` is that of a CSV file.
 */
export function presumedDecimal(
  form: ValueForm,
  trained: Spelling['decimal'] | undefined,
  separator?: string,
): Spelling['decimal'] | undefined {
  if (form === ValueForm.commaOrGroup) return trained === ',' && separator !== ',' ? ',' : undefined;
  return separator === ',' || (trained !== ',' && separator !== ';') ? '.' : undefined;
}

/** The same for the order of 01/02/2024. Full stops suggest that the day is first, so they put 'mdy' in doubt. */
export function presumedOrder(
  form: ValueForm,
  trained: Spelling['dateOrder'] | undefined,
): Spelling['dateOrder'] | undefined {
  if (form !== ValueForm.dottedDate) return trained;
  return trained === 'mdy' ? undefined : 'dmy';
}

/** The values that markers such as -200 or 1900-01-01 stand for, so that -200.0 is missing too. */
export function markedValues(
  markers: readonly string[],
  family: TypeFamily,
  { decimal = DEFAULT_SPELLING.decimal, dateOrder = DEFAULT_SPELLING.dateOrder }: Partial<Spelling>,
): ParsedValue[] {
  const forms = family === 'number' ? NUMBERS : family === 'date' ? DATES : [];
  return markers
    .filter((marker) => /\d|inf|∞/i.test(marker))
    .map((marker) => readValue(marker.trim(), { decimal, dateOrder }))
    .filter(({ form, number }) => forms.includes(form) && !Number.isNaN(number));
}
