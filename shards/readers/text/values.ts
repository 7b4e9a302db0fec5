import { DAY_MS } from '../../../src/arithmetic/time.ts';
import { readDate } from './dates.ts';
import { DATES, NUMBERS, type ParsedValue, type Spelling, ValueForm } from './forms.ts';
import { readNumber } from './numbers.ts';

export const COLUMN_TYPES = ['string', 'int32', 'int64', 'float32', 'float64', 'boolean', 'date', 'timestamp'] as const;

/** The type of a column that is read from text. */
export type ColumnType = (typeof COLUMN_TYPES)[number];

/** No number or date is longer, and the patterns need not be tried on a page of prose. */
const MAX_VALUE_LENGTH = 400;
const WORD: ParsedValue = { form: ValueForm.word, number: NaN };

export const DEFAULT_SPELLING: Spelling = { decimal: '.', dateOrder: 'dmy' };

export function readValue(text: string, { decimal, dateOrder }: Spelling = DEFAULT_SPELLING): ParsedValue {
  if (text.length > MAX_VALUE_LENGTH) return WORD;
  if (/^(true|false)$/i.test(text)) return { form: ValueForm.boolean, number: Number(text.length === 4) };
  return readDate(text, dateOrder) ?? readNumber(text, decimal) ?? WORD;
}

/** Whether a type that the user chose can hold the value. Here 007 and 7.0 count as whole numbers. */
export function holds(type: ColumnType | 'null', { form, number, exact, details }: ParsedValue): boolean {
  const isNumber = NUMBERS.includes(form) || form === ValueForm.code;
  const isDate = DATES.includes(form) || form === ValueForm.shortYear;
  switch (type) {
    case 'int32':
      return isNumber && number === (number | 0);
    case 'int64':
      return isNumber && (exact !== undefined || Number.isSafeInteger(number));
    case 'boolean':
      return form === ValueForm.boolean || (isNumber && (number === 0 || number === 1));
    case 'date':
      return isDate && (details === undefined || number % DAY_MS === 0);
    case 'timestamp':
      return isDate;
    case 'float32':
      return isNumber && Number.isFinite(Math.fround(number)) === Number.isFinite(number);
    default:
      return isNumber;
  }
}
