/** Powers and remainders of int32 lanes. Both are exact, and neither can trap. */
import { type Routine, type Vector, words } from '../language.ts';

const [ZERO, ONE] = [words(0), words(1)];

/** Wraps around as `mulInt` does. A negative exponent gives 0, unless the base is 1 or -1. */
export function powInt(code: Routine, base: Vector, exponent: Vector): Vector {
  let power = code.inRegister(ONE);
  for (let bit = 30; bit >= 0; bit--) {
    const isClear = code.apply('equalInt', code.apply('and', exponent, words(1 << bit)), ZERO);
    power = code.apply('mulInt', code.apply('mulInt', power, power), code.apply('select', isClear, ONE, base));
  }
  const isUnit = code.apply('or', code.apply('equalInt', base, ONE), code.apply('equalInt', base, words(-1)));
  const isFraction = code.apply('andNot', isUnit, code.apply('greaterInt', ZERO, exponent));
  return code.apply('andNot', isFraction, power);
}

/** Has the divisor's sign, and is 0 where the divisor is. */
export function modInt(code: Routine, dividend: Vector, divisor: Vector): Vector {
  const floatDivisor = code.apply('toFloat', divisor);
  const lessNearestMultiple = (value: Vector): Vector => {
    const quotient = code.apply('round', code.apply('div', code.apply('toFloat', value), floatDivisor));
    return code.apply('subInt', value, code.apply('mulInt', code.apply('toInt', quotient), divisor));
  };
  // A float quotient has only 24 bits, so the first remainder may be off by a few hundred. The second is exact.
  const rest = lessNearestMultiple(lessNearestMultiple(dividend));
  const signsDiffer = code.apply('greaterInt', ZERO, code.apply('xor', rest, divisor));
  const remainder = code.apply('addInt', rest, code.apply('and', signsDiffer, divisor));
  const isZero = code.apply('or', code.apply('equalInt', rest, ZERO), code.apply('equalInt', divisor, ZERO));
  return code.apply('andNot', isZero, remainder);
}
