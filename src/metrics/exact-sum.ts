/**
 * Sums without rounding, so that the order of the terms cannot matter. A sum is a list of doubles whose bits do not
 * overlap (Shewchuk's expansion), seldom more than three; its first entry gathers any NaN or infinity.
 */
export type ExactSum = number[];

/** `asBigInt` counts in units of 2 ** -1074, the smallest positive double. */
export const SCALE_BITS = 1074n;

export const emptySum = (): ExactSum => [0];

export function addTo(sum: ExactSum, value: number): void {
  if (!Number.isFinite(value)) {
    sum[0] += value;
    return;
  }
  let carried = value;
  let kept = 1;
  for (let index = 1; index < sum.length; index++) {
    const part = sum[index];
    const rounded = carried + part;
    const ofPart = rounded - carried;
    const lost = carried - (rounded - ofPart) + (part - ofPart);
    if (lost !== 0) sum[kept++] = lost;
    carried = rounded;
  }
  sum[kept++] = carried;
  while (sum.length > kept) sum.pop();
}

export function mergeSums(a: ExactSum, b: ExactSum): ExactSum {
  const sum = [...a];
  for (const part of b) addTo(sum, part);
  return sum;
}

export const isFiniteSum = (sum: ExactSum): boolean => sum[0] === 0;

/** A finite sum as a whole number, for arithmetic in which terms cancel. */
export function asBigInt(sum: ExactSum): bigint {
  const bits = new BigUint64Array(Float64Array.from(sum, Math.abs).buffer);
  return bits.reduce((total, word, index) => {
    const exponent = word >> 52n;
    const fraction = BigInt.asUintN(52, word);
    const size = exponent === 0n ? fraction : (fraction | (1n << 52n)) << (exponent - 1n);
    return sum[index] < 0 ? total - size : total + size;
  }, 0n);
}

/** The double nearest to `a / b`, for whole numbers of any size. */
export function quotient(a: bigint, b: bigint): number {
  if (b === 0n || a === 0n) return Number(a) / Math.sign(Number(b));
  const shift = 128 + 4 * (b.toString(16).length - a.toString(16).length);
  const whole = shift >= 0 ? (a << BigInt(shift)) / b : a / (b << BigInt(-shift));
  return Number(whole) * 2 ** -128 * 2 ** (128 - shift);
}

/** NaN if there are no terms. */
export function meanOfSum(sum: ExactSum, count: number): number {
  return isFiniteSum(sum) ? quotient(asBigInt(sum), BigInt(count) << SCALE_BITS) : sum[0];
}

export function exactMean(values: readonly number[]): number {
  const sum = emptySum();
  for (const value of values) addTo(sum, value);
  return meanOfSum(sum, values.length);
}
