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
import { readValue, USUAL_SPELLING } from '../../readers/text/values.ts';

/** Why parsing failed: the text is not of the wanted type, or it can be read in two ways. */
export type Unreadable = 'foreign' | 'ambiguous';

const MISSING_VALUE: ParsedValue = { shape: ValueForm.real, number: Number.NaN };
export const PLAIN_NUMBERS: ColumnFormat = { type: 'float64' };

/** Booleans parse to 0 or 1, dates to milliseconds, and blank text or a null marker to NaN. */
export function valueFromText(text: string, format: ColumnFormat): ParsedValue | Unreadable {
  const trimmed = text.trim();
  if (trimmed === '' || format.nullValues?.includes(trimmed)) return MISSING_VALUE;
  const isDate = familyOf(format.type) === 'date';
  const value = readValue(trimmed);
  if (!(isDate ? TIMES : QUANTITIES).includes(value.shape)) return 'foreign';
  switch (value.shape) {
    case ValueForm.pointOrGroup:
    case ValueForm.commaOrGroup: {
      const decimal = presumedDecimal(value.shape, format.decimal);
      return decimal ? readValue(trimmed, { ...USUAL_SPELLING, decimal }) : 'ambiguous';
    }
    case ValueForm.dottedGroups:
      return format.decimal === ',' ? value : 'foreign';
    case ValueForm.eitherOrder:
    case ValueForm.dottedDate:
    case ValueForm.shortYear: {
      const dateOrder = presumedOrder(value.shape, format.dateOrder);
      return dateOrder ? readValue(trimmed, { ...USUAL_SPELLING, dateOrder }) : 'ambiguous';
    }
    default:
      return value;
  }
}

export function unreadable(why: Unreadable, { type }: ColumnFormat): { found: string; fix: string } {
  const isDate = familyOf(type) === 'date';
  if (why === 'foreign') {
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
