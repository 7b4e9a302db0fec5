import { addCount } from './counts.ts';

/**
 * Radix selection treats a double as four 16-bit digits that sort in numeric order. One pass per digit finds the exact
 * value of any rank, without sorting and without sending rows to the driver.
 */
export const DIGITS = 4;

const view = new DataView(new ArrayBuffer(8));

/** A histogram of the next digit, over the values whose leading digits are `prefix`. */
export function countDigits(values: ArrayLike<number>, prefix: readonly number[]): Map<number, number> {
  const histogram = new Float64Array(2 ** 16);
  for (let i = 0; i < values.length; i++) {
    if (Number.isNaN(values[i])) continue;
    view.setFloat64(0, values[i]);
    const negative = view.getInt8(0) < 0;
    let position = 0;
    while (position < prefix.length && digitAt(position, negative) === prefix[position]) position++;
    if (position === prefix.length) histogram[digitAt(position, negative)]++;
  }
  const counts = new Map<number, number>();
  for (let digit = 0; digit < histogram.length; digit++) if (histogram[digit] > 0) counts.set(digit, histogram[digit]);
  return counts;
}

function digitAt(position: number, negative: boolean): number {
  return view.getUint16(position * 2) ^ flipsAt(position, negative);
}

/** The XOR mask that makes the bits sort numerically. Raw negative doubles sort in reverse, and after the positives. */
function flipsAt(position: number, negative: boolean): number {
  if (negative) return 0xffff;
  return position === 0 ? 0x8000 : 0;
}

export function valueOfDigits(digits: readonly number[]): number {
  for (const [position, digit] of digits.entries())
    view.setUint16(position * 2, digit ^ flipsAt(position, digits[0] < 0x8000));
  return view.getFloat64(0);
}

export function mergeDigitCounts(parts: readonly Map<number, number>[]): Map<number, number> {
  const total = new Map<number, number>();
  for (const part of parts) for (const [digit, count] of part) addCount(total, digit, count);
  return total;
}
