/**
 * What the functions share: signs, bounds and polynomials.
 *
 * Each list of coefficients in this folder minimises its function's largest relative error on the stated interval. It
 * was fitted by Lawson's reweighted least squares at 1,000 Chebyshev points in float64. The lowest coefficient was then
 * rounded to float32 and the others were fitted again, and so on, so that each makes up for the rounding before it.
 */
import { type Routine, type Source, type Vector, words } from '../language.ts';

export const SIGN_BIT = words(0x80000000);
export const MANTISSA_BITS = 23;
/** Adding this rounds a float below 2 ** 22 to a whole number, which is then in the low bits of the sum. */
export const ROUNDER = 1.5 * 2 ** MANTISSA_BITS;

export const abs = (code: Routine, x: Source): Vector => code.apply('and', x, words(0x7fffffff));
export const minusAbs = (code: Routine, x: Source): Vector => code.apply('or', x, SIGN_BIT);

/** Negates `value` where `x` is negative. */
export function timesSignOf(code: Routine, value: Vector, x: Vector): Vector {
  return code.apply('xor', value, code.apply('and', x, SIGN_BIT));
}

/** NaN passes through, since it is the second operand. */
export function clamp(code: Routine, x: Vector, low: number, high: number): Vector {
  return code.apply('min', high, code.apply('max', low, x));
}

/** A truth value with all bits set is itself a NaN. */
export const nanWhere = (code: Routine, truth: Vector, value: Vector): Vector => code.apply('or', value, truth);

/** The coefficients start with the constant term. */
export function polynomial(code: Routine, x: Vector, coefficients: readonly Source[]): Vector {
  return code.inRegister(coefficients.reduceRight((sum, next) => code.apply('multiplyAdd', sum, x, next)));
}

/** x + x³ P(x²). Adding x last keeps the rounding errors of P small beside the result. */
export function oddSeries(code: Routine, x: Vector, coefficients: readonly number[]): Vector {
  const square = code.apply('mul', x, x);
  return code.apply('multiplyAdd', code.apply('mul', polynomial(code, square, coefficients), square), x, x);
}
