/** Parses one text value as a number or date. The result never depends on the other rows. */

import {
  type ColumnFormat,
  familyOf,
  presumedDecimal,
  presumedOrder,
  QUANTITIES,
  TIMES,
} from '../../readers/text/format.ts';
import { type ParsedValue, ValueForm } from '../../readers/text/forms.ts';
import { DEFAULT_SPELLING, readValue } from '../../readers/text/values.ts';

/** Why parsing failed: the text is not of the wanted type, or it can be read in two ways. */
type Unreadable = 'invalid' | 'ambiguous';

const MISSING_VALUE: ParsedValue = { form: ValueForm.real, number: Number.NaN };
export const PLAIN_NUMBERS: ColumnFormat = { type: 'float64' };

/** Booleans parse to 0 or 1, dates to milliseconds, and blank text or a null marker to NaN. */
export function valueFromText(text: string, format: ColumnFormat): ParsedValue | Unreadable {
  const trimmed = text.trim();
  if (trimmed === '' || format.nullValues?.includes(trimmed)) return MISSING_VALUE;
  const isDate = familyOf(format.type) === 'date';
  const value = readValue(trimmed);
  if (!(isDate ? TIMES : QUANTITIES).includes(value.form)) return 'invalid';
  switch (value.form) {
    case ValueForm.pointOrGroup:
    case ValueForm.commaOrGroup: {
      const decimal = presumedDecimal(value.form, format.decimal);
      return decimal ? readValue(trimmed, { ...DEFAULT_SPELLING, decimal }) : 'ambiguous';
    }
    case ValueForm.dottedGroups:
      return format.decimal === ',' ? value : 'invalid';
    case ValueForm.eitherOrder:
    case ValueForm.dottedDate:
    case ValueForm.shortYear: {
      const dateOrder = presumedOrder(value.form, format.dateOrder);
      return dateOrder ? readValue(trimmed, { ...DEFAULT_SPELLING, dateOrder }) : 'ambiguous';
    }
    default:
      return value;
  }
}

export function unreadable(why: Unreadable, { type }: ColumnFormat): { found: string; fix: string } {
  const isDate = familyOf(type) === 'date';
  if (why === 'invalid') {
    return {
      found: `text {value} where the fitted data had ${isDate ? 'dates' : 'numbers'}`,
      fix: 'If that marks a missing value, add it to the `nullValues` option of the reader; otherwise convert the column.',
    };
  }
  return {
    found: 'text {value} that can be read in two ways',
    fix: isDate
      ? "Write dates as 2024-01-31, or read the file with `dateOrder: 'dmy'` or 'mdy'."
      : "Give numbers in place of text, or read the file with `decimal: '.'` or ','.",
  };
}

export type ParsedKind = 'number' | 'date';

export const PARSED_FORMATS = { number: PLAIN_NUMBERS, date: { type: 'timestamp' } } as const;

/** These forms parse as numbers, but converting them to a double would lose a leading zero, digits or the word. */
const NOT_QUANTITIES: readonly ValueForm[] = [ValueForm.code, ValueForm.boolean, ValueForm.int64, ValueForm.huge];

/** For inferring types. Returns NaN for a null marker, and undefined unless the text is clearly of that kind. */
export function parseStrictly(text: string, kind: ParsedKind): number | undefined {
  const value = valueFromText(text, PARSED_FORMATS[kind]);
  const fits = typeof value === 'object' && !NOT_QUANTITIES.includes(value.form) && Math.abs(value.number) !== Infinity;
  return fits ? value.number : undefined;
}
