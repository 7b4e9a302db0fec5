/**
 * Floating-point sums depend on their order, and so on the partitioning. These sums are exact: integer multiples of the
 * smallest double, held as BigInt. They can be merged in any order, and are rounded once, at the end.
 */
export interface Moments {
  /** The number of finite values. */
  readonly count: number;
  readonly missing: number;
  readonly min: number;
  readonly max: number;
  readonly allWhole: boolean;
  /** In units of 2^-1074. */
  readonly sum: bigint;
  /** In units of 2^-2148. */
  readonly sumOfSquares: bigint;
}

const UNIT_BITS = 1074;
const LIMB_BITS = 18;
const LIMB_MASK = 2 ** LIMB_BITS - 1;
/** Each term is below 2^38, so a double can sum this many without rounding. */
const MAX_TERMS = 2 ** 15;
/** For each exponent: the sums of a mantissa's three limbs, then of the five limbs of its square. */
const BIN = 8;

const bins = new Float64Array(2047 * BIN);
const float = new Float64Array(1);
const words = new Uint32Array(float.buffer);

export function momentsOf(values: ArrayLike<number>): Moments {
  const total = { count: 0, missing: 0, min: Infinity, max: -Infinity, allWhole: true };
  const sums = { sum: 0n, sumOfSquares: 0n };
  for (let start = 0; start < values.length; start += MAX_TERMS) {
    const end = Math.min(start + MAX_TERMS, values.length);
    for (let i = start; i < end; i++) {
      const value = values[i];
      if (!Number.isFinite(value)) {
        total.missing++;
        continue;
      }
      total.count++;
      total.min = Math.min(total.min, value);
      total.max = Math.max(total.max, value);
      total.allWhole &&= Number.isInteger(value);
      addToBins(value);
    }
    drainBins(sums);
  }
  return { ...total, ...sums };
}

function addToBins(value: number): void {
  float[0] = value;
  const exponent = (words[1] >>> 20) & 0x7ff;
  const low = words[0] & LIMB_MASK;
  const middle = (words[0] >>> LIMB_BITS) | ((words[1] & 0xf) << 14);
  const high = ((words[1] >>> 4) & 0xffff) | (exponent === 0 ? 0 : 0x10000);
  const sign = value < 0 ? -1 : 1;
  const at = Math.max(exponent - 1, 0) * BIN;
  bins[at] += sign * low;
  bins[at + 1] += sign * middle;
  bins[at + 2] += sign * high;
  bins[at + 3] += low * low;
  bins[at + 4] += 2 * low * middle;
  bins[at + 5] += 2 * low * high + middle * middle;
  bins[at + 6] += 2 * middle * high;
  bins[at + 7] += high * high;
}

function drainBins(sums: { sum: bigint; sumOfSquares: bigint }): void {
  for (let at = 0; at < bins.length; at++) {
    if (bins[at] === 0) continue;
    const [shift, limb] = [Math.floor(at / BIN), at % BIN];
    if (limb < 3) sums.sum += BigInt(bins[at]) << BigInt(shift + limb * LIMB_BITS);
    else sums.sumOfSquares += BigInt(bins[at]) << BigInt(2 * shift + (limb - 3) * LIMB_BITS);
    bins[at] = 0;
  }
}

export function mergeMoments(left: Moments, right: Moments): Moments {
  return {
    count: left.count + right.count,
    missing: left.missing + right.missing,
    min: Math.min(left.min, right.min),
    max: Math.max(left.max, right.max),
    allWhole: left.allWhole && right.allWhole,
    sum: left.sum + right.sum,
    sumOfSquares: left.sumOfSquares + right.sumOfSquares,
  };
}

/** 0 when there are no values. */
export function meanOf({ sum, count }: Moments): number {
  if (count === 0) return 0;
  const [leading, exponent] = leadingBits(sum / BigInt(count));
  return leading * 2 ** (exponent - UNIT_BITS);
}

/** The sample standard deviation (divided by `count - 1`), or 0 for fewer than two values. */
export function deviationOf({ sum, sumOfSquares, count }: Moments): number {
  if (count < 2) return 0;
  const n = BigInt(count);
  const [leading, exponent] = leadingBits((n * sumOfSquares - sum * sum) / (n * (n - 1n)));
  return Math.sqrt(leading) * 2 ** (exponent / 2 - UNIT_BITS);
}

/** Splits a number too large for a double into a factor and an even power of two. */
function leadingBits(whole: bigint): [leading: number, exponent: number] {
  const exponent = Math.max(0, whole.toString(16).length * 4 - 128);
  return [Number(whole >> BigInt(exponent)), exponent];
}
