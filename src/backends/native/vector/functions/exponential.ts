/** Exponentials, logarithms and powers. */
import { bitsOf, type Routine, type Source, type Vector, words } from '../language.ts';
import { abs, clamp, MANTISSA_BITS, nanWhere, polynomial, ROUNDER } from './floats.ts';

const EXPONENT_BIAS = 127;
/** The high part has 15 bits, so its product with an exponent is exact. */
const LN2_HIGH = 0.693145751953125;
const LN2_LOW = Math.LN2 - LN2_HIGH;

/** exp(r), for |r| ≤ ln(2) / 2. */
const EXP = [1, 0.9999997, 0.49999148, 0.16667649, 0.041898157, 0.00828962];
/** (exp(r) - 1 - r) / r², on the same interval. */
const EXPM1 = [0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646];
/** (log(1 + f) - f) / f², for √½ ≤ 1 + f ≤ √2. */
const LOG = [-0.4999999, 0.33333948, -0.25001785, 0.19962157, -0.1657003, 0.14916763, -0.14309868, 0.087405376];
/** (atanh(s) - s) / s³ in s², for |s| ≤ 0.1716. */
const ATANH = [0.33333388, 0.19988792, 0.14935414];

/** Finds the whole n nearest to x / ln(2), and 2 ** (n + shift), which is 0 where that exponent is -127. */
function nearestPowerOfTwo(code: Routine, x: Vector, shift: number): { n: Vector; scale: Vector } {
  const rounder = ROUNDER + EXPONENT_BIAS + shift;
  const sum = code.apply('multiplyAdd', x, Math.LOG2E, rounder);
  return { n: code.apply('sub', sum, rounder), scale: code.counted('shiftLeft', sum, MANTISSA_BITS) };
}

/**
 * Writes exp(x) * 2 ** shift as 2 * exp(rest) * scale. The factor 2 is separate since the largest results would need a
 * scale of 2 ** 128, which is no float. The price is that results under 1.7e-38, and not only under 1.2e-38, are zero.
 */
function reduce(code: Routine, x: Vector, shift: number): { rest: Vector; scale: Vector } {
  const bounded = clamp(code, x, (-126 - shift) * Math.LN2, (128.25 - shift) * Math.LN2);
  const { n, scale } = nearestPowerOfTwo(code, bounded, shift - 1);
  return { rest: code.apply('multiplyAdd', n, -LN2_LOW, code.apply('multiplyAdd', n, -LN2_HIGH, bounded)), scale };
}

const twice = (coefficients: readonly number[]): number[] => coefficients.map((coefficient) => 2 * coefficient);

/** exp(x) * 2 ** shift, which overflows only if the product does. */
export function scaledExp(code: Routine, x: Vector, shift: number): Vector {
  const { rest, scale } = reduce(code, x, shift);
  return code.apply('mul', polynomial(code, rest, twice(EXP)), scale);
}

export const exp = (code: Routine, x: Vector): Vector => scaledExp(code, x, 0);

/** exp(x) - 1, for x ≤ 0. */
export function expm1OfNegative(code: Routine, x: Vector): Vector {
  const bounded = code.apply('max', -20, x);
  const { n, scale } = nearestPowerOfTwo(code, bounded, 0);
  // One part of ln(2) is enough here: as its error grows with n, the term that it affects shrinks.
  const rest = code.apply('multiplyAdd', n, -Math.LN2, bounded);
  const series = code.apply('multiplyAdd', polynomial(code, rest, EXPM1), code.apply('mul', rest, rest), rest);
  return code.apply('multiplyAdd', series, scale, code.apply('sub', scale, 1));
}

/** The exponent field is not shifted down, which saves an instruction. Multiplying by this gives its value. */
const EXPONENT_UNIT = 2 ** -MANTISSA_BITS;

/** Writes a positive x as (1 + fraction) * 2 ** exponent, with √½ ≤ 1 + fraction < √2. */
function split(code: Routine, x: Vector): { fraction: Vector; exponent: Vector } {
  const field = code.apply('and', code.apply('subInt', x, words(bitsOf(Math.SQRT1_2))), words(-1 << MANTISSA_BITS));
  return { fraction: code.apply('sub', code.apply('subInt', x, field), 1), exponent: code.apply('toFloat', field) };
}

/** Corrects a logarithm where x is zero, infinite or NaN. */
function withLimitsOfLog(code: Routine, logarithm: Source, x: Vector): Vector {
  // For a finite x this is below every logarithm, and otherwise it is x.
  const floor = code.apply('multiplyAdd', x, 2 ** -126, -1000);
  return code.apply('select', code.apply('equal', x, 0), -Infinity, code.apply('max', logarithm, floor));
}

export function log(code: Routine, x: Vector): Vector {
  const { fraction, exponent } = split(code, x);
  const square = code.apply('mul', fraction, fraction);
  const series = code.apply('multiplyAdd', polynomial(code, fraction, LOG), square, fraction);
  const logarithm = code.apply('multiplyAdd', exponent, Math.LN2 * EXPONENT_UNIT, series);
  return nanWhere(code, code.apply('less', x, 0), withLimitsOfLog(code, logarithm, x));
}

/** log(1 + x), for x ≥ 0, and NaN for x < -1. */
export function log1p(code: Routine, x: Vector): Vector {
  const sum = code.apply('add', x, 1);
  const lost = code.apply('div', code.apply('sub', x, code.apply('sub', sum, 1)), sum);
  // An infinite x makes `lost` NaN, which `min` replaces with 1.
  return code.apply('add', code.apply('min', lost, 1), log(code, sum));
}

/** The rounded sum and its error. `large` must be zero or have the larger magnitude. */
function exactSum(code: Routine, large: Vector, small: Vector): [high: Vector, low: Vector] {
  const high = code.apply('add', large, small);
  return [high, code.apply('add', code.apply('sub', large, high), small)];
}

/** The logarithm of a positive x as the sum of two floats, by log(1 + f) = 2 atanh(f / (2 + f)). */
function preciseLog(code: Routine, x: Vector): [high: Vector, low: Vector] {
  const { fraction, exponent } = split(code, x);
  const divisor = code.apply('add', fraction, 2);
  const ratio = code.apply('div', fraction, divisor);
  const doubled = code.apply('add', ratio, ratio);
  const excess = code.apply('multiplyAdd', ratio, fraction, code.apply('sub', doubled, fraction));
  const square = code.apply('mul', ratio, ratio);
  const higherTerms = code.apply('mul', code.apply('mul', polynomial(code, square, ATANH), square), doubled);
  const tail = code.apply('multiplyAdd', code.apply('div', excess, divisor), -2, higherTerms);
  const [head, lost] = exactSum(code, code.apply('mul', exponent, LN2_HIGH * EXPONENT_UNIT), doubled);
  const rest = code.apply('multiplyAdd', exponent, LN2_LOW * EXPONENT_UNIT, code.apply('add', lost, tail));
  return exactSum(code, head, rest);
}

/** exp(y log(x)), for x ≥ 0. The product reaches 88, so rounding it to one float would cost the result six bits. */
function powOfPositive(code: Routine, x: Vector, y: Vector): Vector {
  const [high, low] = preciseLog(code, x);
  const product = code.apply('mul', y, withLimitsOfLog(code, high, x));
  const lost = code.apply('multiplyAdd', y, low, code.apply('multiplyAdd', y, high, code.apply('mul', product, -1)));
  const correction = code.apply('and', lost, code.apply('less', abs(code, product), 100));
  const { rest, scale } = reduce(code, product, 0);
  return code.apply('mul', polynomial(code, code.apply('add', rest, correction), twice([1, 1, ...EXPM1])), scale);
}

/** With the special cases of C's `powf`. */
export function pow(code: Routine, x: Vector, y: Vector): Vector {
  const size = abs(code, x);
  const magnitude = powOfPositive(code, size, y);
  const isWhole = code.apply('equal', code.apply('round', y), y);
  // A float too large for `toInt` is even, and so is what `toInt` gives for it.
  const signIfOdd = code.apply('and', code.counted('shiftLeft', code.apply('toInt', y), 31), isWhole);
  const signed = code.apply('xor', magnitude, code.apply('and', signIfOdd, x));
  const isFiniteNegative = code.apply('and', code.apply('less', x, 0), code.apply('less', size, Infinity));
  const power = nanWhere(code, code.apply('andNot', isWhole, isFiniteNegative), signed);
  const base = code.apply('select', code.apply('equal', abs(code, y), Infinity), size, x);
  return code.apply('select', code.apply('or', code.apply('equal', base, 1), code.apply('equal', y, 0)), 1, power);
}
