import { DAY_MS } from '../../../src/arithmetic/time.ts';
import { type ParsedValue, type Spelling, ValueForm } from './forms.ts';

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const YEAR_FIRST = /^(\d{4})([-/.])(\d\d?)\2(\d\d?)(?!\d)(.*)$/;
const YEAR_LAST = /^(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)$/;
const DAY_THEN_NAME = /^(?:[a-z]{3,9}, )?(\d\d?)\.?[ -]?([a-z]{3,9})\.?[ -]?(\d{4}|\d\d)(?!\d)(.*)$/i;
const NAME_THEN_DAY = /^(?:[a-z]{3,9},? )?([a-z]{3,9})\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{4})(?!\d)(.*)$/i;
const TIME =
  /^(?:T|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?\s?([ap]m)? ?(Z|UTC|GMT|([+-])(\d\d)(?::?(\d\d))?)?$/i;
/** Nanoseconds since 1970 fit 64 bits for 292 years either way. */
const NANOSECOND_REACH = 9.2e12;
const DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];

/** Milliseconds since 1970, or NaN if the calendar has no such day. `Date.UTC` would take longer than the rest of a scan. */
export function dayOf(year: number, month: number, day: number): number {
  if (month < 1 || month > 12 || day < 1) return NaN;
  const leapDay = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 1 : 0;
  if (day > DAYS_BEFORE_MONTH[month] - DAYS_BEFORE_MONTH[month - 1] + (month === 2 ? leapDay : 0)) return NaN;
  const earlierLeapDays = ((year + 3) >> 2) - (((year + 99) / 100) | 0) + (((year + 399) / 400) | 0);
  const sinceYearZero =
    year * 365 + earlierLeapDays + DAYS_BEFORE_MONTH[month - 1] + (month > 2 ? leapDay : 0) + day - 1;
  return (sinceYearZero - 719_528) * DAY_MS;
}

/** Parses a date, with or without a time. A time without a zone is kept as written, never converted from local time. */
export function readDate(text: string, order: Spelling['dateOrder']): ParsedValue | undefined {
  const day = readDay(text, order);
  if (day === undefined || Number.isNaN(day.number)) return undefined;
  if (day.rest === '') return day;
  const time = TIME.exec(day.rest);
  if (time === null) return undefined;
  const [, hours, minutes, seconds = '0', fraction = '', half, zone, sign, zoneHours = '0', zoneMinutes = '0'] = time;
  if (Number(hours) > (half ? 12 : 23) || Number(minutes) > 59 || Number(seconds) > 59) return undefined;
  const hour = half ? (Number(hours) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hours);
  const shift = (sign === '-' ? -1 : 1) * (Number(zoneHours) * 60 + Number(zoneMinutes));
  const fine = Number(fraction.padEnd(9, '0'));
  const nanoseconds = fine % 1e6;
  const number =
    day.number + ((hour * 60 + Number(minutes) - shift) * 60 + Number(seconds)) * 1000 + Math.floor(fine / 1e6);
  const details: ValueForm[] = [...(day.details ?? []), zone ? ValueForm.zonedTime : ValueForm.localTime];
  if (nanoseconds > 0) details.push(nanoseconds % 1000 > 0 ? ValueForm.nanoseconds : ValueForm.microseconds);
  if (nanoseconds % 1000 > 0 && Math.abs(number) > NANOSECOND_REACH) return undefined;
  return { form: day.form, number, nanoseconds, details };
}

function readDay(text: string, order: Spelling['dateOrder']): (ParsedValue & { rest: string }) | undefined {
  const iso = YEAR_FIRST.exec(text);
  if (iso) return { form: ValueForm.date, number: dayOf(Number(iso[1]), Number(iso[3]), Number(iso[4])), rest: iso[5] };
  const numeric = YEAR_LAST.exec(text);
  if (numeric) {
    const [, first, mark, second, year, rest] = numeric;
    const dmy = dayOf(fullYear(year), Number(second), Number(first));
    const mdy = dayOf(fullYear(year), Number(first), Number(second));
    const number = Number.isNaN(mdy) || (order === 'dmy' && !Number.isNaN(dmy)) ? dmy : mdy;
    if (year.length === 2) {
      const only = Number.isNaN(mdy) ? ValueForm.shortDayFirst : ValueForm.shortMonthFirst;
      const details = Number.isNaN(mdy) || Number.isNaN(dmy) ? [only] : [];
      return { form: ValueForm.shortYear, number, rest, details };
    }
    if (dmy === mdy) return { form: ValueForm.date, number, rest };
    const ambiguous = mark === '.' ? ValueForm.dottedDate : ValueForm.eitherOrder;
    const form = Number.isNaN(mdy) ? ValueForm.dayFirst : Number.isNaN(dmy) ? ValueForm.monthFirst : ambiguous;
    return { form, number, rest };
  }
  const dayFirst = DAY_THEN_NAME.exec(text);
  const named = dayFirst ?? NAME_THEN_DAY.exec(text);
  if (named === null) return undefined;
  const [day, name] = dayFirst ? [named[1], named[2]] : [named[2], named[1]];
  const month = MONTHS.findIndex((full) => full.startsWith(name.toLowerCase())) + 1;
  const form = named[3].length === 2 ? ValueForm.shortYear : ValueForm.date;
  return { form, number: dayOf(fullYear(named[3]), month, Number(day)), rest: named[4] };
}

/** Two digits stand for 1969 to 2068, as in POSIX. */
function fullYear(digits: string): number {
  const year = Number(digits);
  return digits.length > 2 ? year : year + (year < 69 ? 2000 : 1900);
}
