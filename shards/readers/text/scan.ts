/**
 * The fast path: converts the notations that programs write, a batch at a time and straight from the bytes. Any other
 * field is left to `readValue`, which defines what a value means. A scan may skip a field, but must never give a
 * different value.
 */
import { batch, type Fields } from './batch.ts';
import { dayOf } from './dates.ts';
import { ValueForm } from './forms.ts';

const BATCH = batch;
const { word, int32, whole, real, boolean, date, localTime, zonedTime } = ValueForm;
const [SPACE, PLUS, MINUS, POINT, ZERO, COLON, UPPER_T, UPPER_Z, LOWER_E] = Buffer.from(' +-.0:TZe');
const LOWER_CASE = 0x20;
const BOOLEANS = [Buffer.from('false'), Buffer.from('true')];
/** The powers of ten that a double holds exactly. */
const POWERS = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
/** A double holds any whole number of this many digits exactly. */
const EXACT_DIGITS = 15;
const SPLITTER = 2 ** 27 + 1;

export function scanBooleans({ first, step }: Fields, count: number): void {
  const { bytes, starts, lengths, forms, numbers } = BATCH;
  for (let row = 0, field = first | 0; row < count; row++, field += step) {
    const truth = +(lengths[field] === 4);
    const name = BOOLEANS[truth];
    let same = 0;
    while (same < name.length && (bytes[starts[field] + same] | LOWER_CASE) === name[same]) same++;
    forms[row] = same === name.length && same === lengths[field] ? boolean : word;
    numbers[row] = truth;
  }
}

/** -12, 1.5 or 2.5e-3, with the given decimal mark. */
export function scanNumbers({ first, step }: Fields, count: number, decimal: string): void {
  const { bytes, starts, lengths, forms, numbers } = BATCH;
  const mark = decimal.charCodeAt(0);
  const fraction = mark === POINT ? ValueForm.point : ValueForm.comma;
  const fractionOrGroup = mark === POINT ? ValueForm.pointOrGroup : ValueForm.commaOrGroup;
  for (let row = 0, field = first | 0; row < count; row++, field += step) {
    const start = starts[field];
    const end = (start + lengths[field]) | 0;
    const isNegative = +(bytes[start] === MINUS);
    const sign = 1 - 2 * isNegative;
    const from = (start + isNegative) | 0;
    let digits = 0;
    let at = from;
    for (; at < end; at++) {
      const digit = bytes[at] ^ ZERO;
      if (digit > 9) break;
      digits = digits * 10 + digit;
    }
    const wholeDigits = (at - from) | 0;
    forms[row] = word;
    // Leading zeros make a code, and a mark needs a digit before it.
    if (wholeDigits === 0 || (wholeDigits > 1 && bytes[from] === ZERO)) continue;
    if (at === end) {
      numbers[row] = sign * digits;
      if (wholeDigits <= EXACT_DIGITS) forms[row] = digits - isNegative < 2 ** 31 ? int32 : whole;
      continue;
    }
    const hasMark = bytes[at] === mark;
    for (at += +hasMark; at < end; at++) {
      const digit = bytes[at] ^ ZERO;
      if (digit > 9) break;
      digits = digits * 10 + digit;
    }
    const places = (at - from - wholeDigits - +hasMark) | 0;
    if (at === end && wholeDigits + places <= EXACT_DIGITS) {
      // With both operands exact, a division rounds once, and so correctly.
      numbers[row] = sign * (digits / POWERS[places]);
      forms[row] = places === 3 && wholeDigits <= 3 && bytes[from] !== ZERO ? fractionOrGroup : fraction;
    } else {
      numbers[row] = sign * longNumber(from, at, exponentOf(at, end) - places);
      if (!Number.isNaN(numbers[row])) forms[row] = hasMark ? fraction : real;
    }
  }
}

/** The exponent in e5 or E-07. It is 0 for an empty range, and NaN for anything else. */
function exponentOf(start: number, end: number): number {
  const { bytes } = BATCH;
  if (start === end) return 0;
  const from = bytes[start + 1] === MINUS || bytes[start + 1] === PLUS ? start + 2 : start + 1;
  if ((bytes[start] | LOWER_CASE) !== LOWER_E || from >= end || end - from > 2) return NaN;
  const size = end - from === 2 ? twoDigits(from) : bytes[from] ^ ZERO;
  return size >= (end - from === 2 ? 100 : 10) ? NaN : bytes[start + 1] === MINUS ? -size : size;
}

/**
 * The digits, ignoring the decimal mark, times 10 to the `power`. Programs write doubles with 17 digits, more than a
 * double holds exactly, so the digits are split over two. Returns NaN if correct rounding is not certain.
 */
function longNumber(start: number, end: number, power: number): number {
  const { bytes } = BATCH;
  let leading = 0;
  let trailing = 0;
  let shift = 1;
  for (let at = start; at < end; at++) {
    const digit = bytes[at] ^ ZERO;
    if (digit > 9) continue;
    if (leading < 1e14) leading = leading * 10 + digit;
    else {
      trailing = trailing * 10 + digit;
      shift *= 10;
    }
  }
  if (!(Math.abs(power) < POWERS.length) || shift > 1e15) return NaN;
  if (power > 0) return shift === 1 ? leading * POWERS[power] : NaN;
  const divisor = POWERS[Math.abs(power)];
  const quotient = (leading * shift + trailing) / divisor;
  const remainder =
    leading * shift - quotient * divisor + trailing + (productError(leading, shift) - productError(quotient, divisor));
  const rounded = quotient + (remainder / divisor) * (1 + 1e-9);
  return rounded === quotient + (remainder / divisor) * (1 - 1e-9) ? rounded : NaN;
}

/** The exact rounding error of `left * right` (Dekker's product). */
function productError(left: number, right: number): number {
  const leftHigh = left * SPLITTER - (left * SPLITTER - left);
  const rightHigh = right * SPLITTER - (right * SPLITTER - right);
  const leftLow = left - leftHigh;
  const rightLow = right - rightHigh;
  return leftHigh * rightHigh - left * right + leftHigh * rightLow + leftLow * rightHigh + leftLow * rightLow;
}

/**
 * Parses 2024-01-31, optionally with 10:30:15, a fraction and a zone, as ticks since 1970. A tick is 10^-`places`
 * seconds. A value with a time gets the form `localTime` or `zonedTime`.
 */
export function scanTimes({ first, step }: Fields, count: number, places: number): void {
  const { bytes, starts, lengths, forms, numbers } = BATCH;
  for (let row = 0, field = first | 0; row < count; row++, field += step) {
    const start = starts[field];
    const end = start + lengths[field];
    forms[row] = word;
    if ((end !== start + 10 && end < start + 19) || bytes[start + 4] !== MINUS || bytes[start + 7] !== MINUS) continue;
    const century = twoDigits(start);
    const year = twoDigits(start + 2);
    if (century > 99 || year > 99) continue;
    let seconds = dayOf(century * 100 + year, twoDigits(start + 5), twoDigits(start + 8)) / 1000;
    let form: ValueForm = date;
    let fraction = 0;
    if (end > start + 10) {
      if ((bytes[start + 10] !== UPPER_T && bytes[start + 10] !== SPACE) || bytes[start + 13] !== COLON) continue;
      const hour = twoDigits(start + 11);
      const minute = twoDigits(start + 14);
      const second = twoDigits(start + 17);
      if (bytes[start + 16] !== COLON || hour > 23 || minute > 59 || second > 59) continue;
      let at = start + 19;
      if (at + 1 < end && bytes[at] === POINT && (bytes[at + 1] ^ ZERO) <= 9) {
        // A digit finer than a tick is left unread, so it fails to parse as a zone and the field is skipped.
        for (let left = places; ++at < end && (bytes[at] ^ ZERO) <= 9 && left > 0; )
          fraction += (bytes[at] ^ ZERO) * POWERS[--left];
      }
      form = at === end ? localTime : zonedTime;
      seconds += hour * 3600 + minute * 60 + second;
      if (at < end) seconds -= 60 * zoneMinutes(at, end);
    }
    numbers[row] = seconds * POWERS[places] + fraction;
    if (Math.abs(numbers[row]) < 2 ** 53) forms[row] = form;
  }
}

/** How far Z, +02 or -03:30 is ahead of UTC, or NaN. */
function zoneMinutes(start: number, end: number): number {
  const { bytes } = BATCH;
  if (end === start + 1) return bytes[start] === UPPER_Z ? 0 : NaN;
  if (end !== start + 3 && (end !== start + 6 || bytes[start + 3] !== COLON)) return NaN;
  const hours = twoDigits(start + 1);
  const minutes = end === start + 3 ? 0 : twoDigits(start + 4);
  const sign = bytes[start] === PLUS ? 1 : bytes[start] === MINUS ? -1 : NaN;
  return hours > 99 || minutes > 99 ? NaN : sign * (hours * 60 + minutes);
}

/** 100 or more unless both bytes are digits. */
function twoDigits(at: number): number {
  const { bytes } = BATCH;
  const ones = bytes[at + 1] ^ ZERO;
  return ones > 9 ? 100 : (bytes[at] ^ ZERO) * 10 + ones;
}
