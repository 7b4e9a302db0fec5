/**
 * Fast paths for the spellings that nearly every value has, straight from its bytes. Each returns the value's shape
 * and leaves the value in `scanned`, or returns -1 to leave it to `readValue`, with which it must agree.
 */
import { dayOf } from './dates.ts';
import { Shape } from './shapes.ts';

/** A typed array, because a returned double would be allocated for every value. */
export const scanned = new Float64Array(1);

const ZERO = 0x30;
const MINUS = 0x2d;
const POINT = 0x2e;
const COLON = 0x3a;
const SPLITTER = 2 ** 27 + 1;
const POWERS = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/** So many digits always fit a double exactly. */
const EXACT_DIGITS = 15;
/** The leading digits must outweigh the others, or `longQuotient` would subtract inexactly. */
const FEWEST_LEADING = 10;

export function scanNumber(bytes: Uint8Array, start: number, end: number, mark: number): number {
  const first = bytes[start] === MINUS ? start + 1 : start;
  const exactEnd = Math.min(end, first + EXACT_DIGITS);
  let markAt = -1;
  let digits = 0;
  for (let at = first; at < exactEnd; at++) {
    const digit = bytes[at] - ZERO;
    if (digit >= 0 && digit <= 9) digits = digits * 10 + digit;
    else if (bytes[at] === mark && markAt < 0) markAt = at;
    else return -1;
  }
  const sign = first > start ? -1 : 1;
  const zeroLed = bytes[first] === ZERO;
  if (markAt < 0) {
    if (end === first || end > exactEnd || (zeroLed && end - first > 1)) return -1;
    scanned[0] = sign * digits;
    return scanned[0] === (scanned[0] | 0) ? Shape.int32 : Shape.whole;
  }
  const places = end - markAt - 1;
  if (
    end - first === 1 ||
    places >= POWERS.length ||
    end - exactEnd > EXACT_DIGITS ||
    (end > exactEnd && digits < FEWEST_LEADING)
  )
    return -1;
  // With both operands exact, a division rounds once, and so correctly.
  scanned[0] =
    sign * (end === exactEnd ? digits / POWERS[places] : longQuotient(digits, bytes, exactEnd, end, POWERS[places]));
  if (Number.isNaN(scanned[0])) return -1;
  const mayBeGroup = places === 3 && markAt > first && markAt - first <= 3 && !zeroLed;
  if (mark === POINT) return mayBeGroup ? Shape.pointOrGroup : Shape.point;
  return mayBeGroup ? Shape.commaOrGroup : Shape.comma;
}

/** What rounding took from `left * right`, exactly (Dekker's product). */
function productError(left: number, right: number): number {
  const leftHigh = left * SPLITTER - (left * SPLITTER - left);
  const rightHigh = right * SPLITTER - (right * SPLITTER - right);
  const leftLow = left - leftHigh;
  const rightLow = right - rightHigh;
  return leftHigh * rightHigh - left * right + leftHigh * rightLow + leftLow * rightHigh + leftLow * rightLow;
}

/**
 * `leading`, followed by the digits from `from` to `end`, over `divisor`. Programs write doubles with 17 digits, more
 * than one holds, so the sum is carried in two. NaN if the result is too near a tie to round with certainty.
 */
function longQuotient(leading: number, bytes: Uint8Array, from: number, end: number, divisor: number): number {
  let trailing = 0;
  for (let at = from; at < end; at++) {
    const digit = bytes[at] - ZERO;
    if (digit < 0 || digit > 9) return NaN;
    trailing = trailing * 10 + digit;
  }
  const shift = POWERS[end - from];
  const quotient = (leading * shift + trailing) / divisor;
  const remainder =
    leading * shift - quotient * divisor + trailing + (productError(leading, shift) - productError(quotient, divisor));
  const correction = remainder / divisor;
  const rounded = quotient + correction * (1 + 1e-9);
  return rounded === quotient + correction * (1 - 1e-9) ? rounded : NaN;
}

function twoDigits(bytes: Uint8Array, at: number): number {
  const tens = bytes[at] - ZERO;
  const ones = bytes[at + 1] - ZERO;
  return tens >= 0 && tens <= 9 && ones >= 0 && ones <= 9 ? tens * 10 + ones : NaN;
}

/** 2024-01-31, then perhaps a time with seconds, milliseconds and Z. For a time, the shape is that of its zone. */
export function scanTimestamp(bytes: Uint8Array, start: number, end: number): number {
  const zoned = bytes[end - 1] === 0x5a;
  const length = end - start - Number(zoned);
  if (!(length === 10 ? !zoned : length === 19 || length === 23)) return -1;
  if (bytes[start + 4] !== MINUS || bytes[start + 7] !== MINUS) return -1;
  const year = twoDigits(bytes, start) * 100 + twoDigits(bytes, start + 2);
  let time = dayOf(year, twoDigits(bytes, start + 5), twoDigits(bytes, start + 8));
  if (length > 10) {
    const hours = twoDigits(bytes, start + 11);
    const minutes = twoDigits(bytes, start + 14);
    const seconds = twoDigits(bytes, start + 17);
    if (bytes[start + 10] !== 0x54 && bytes[start + 10] !== 0x20) return -1;
    if (bytes[start + 13] !== COLON || bytes[start + 16] !== COLON || hours > 23 || minutes > 59 || seconds > 59)
      return -1;
    time += ((hours * 60 + minutes) * 60 + seconds) * 1000;
  }
  if (length === 23) {
    if (bytes[start + 19] !== POINT) return -1;
    time += twoDigits(bytes, start + 20) * 10 + (twoDigits(bytes, start + 21) % 10);
  }
  if (Number.isNaN(time)) return -1;
  scanned[0] = time;
  return length === 10 ? Shape.date : zoned ? Shape.zonedTime : Shape.localTime;
}
