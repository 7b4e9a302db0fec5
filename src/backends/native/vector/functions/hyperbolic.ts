/** The hyperbolic functions and their inverses. */
import type { Routine, Vector } from '../language.ts';
import { expm1OfNegative, log1p, scaledExp } from './exponential.ts';
import { abs, minusAbs, nanWhere, oddSeries, timesSignOf } from './floats.ts';

/** (sinh(x) - x) / x³ in x², for |x| ≤ 1. */
const SINH = [0.16666716, 0.008330274, 0.00020372833];

export function tanh(code: Routine, x: Vector): Vector {
  const negative = minusAbs(code, x);
  const decay = expm1OfNegative(code, code.apply('add', negative, negative));
  return timesSignOf(code, abs(code, code.apply('div', decay, code.apply('add', decay, 2))), x);
}

export function sinh(code: Routine, x: Vector): Vector {
  const size = abs(code, x);
  const half = scaledExp(code, size, -1);
  const far = timesSignOf(code, code.apply('sub', half, code.apply('div', 0.25, half)), x);
  return code.apply('select', code.apply('less', size, 1), oddSeries(code, x, SINH), far);
}

export function cosh(code: Routine, x: Vector): Vector {
  const half = scaledExp(code, abs(code, x), -1);
  return code.apply('add', half, code.apply('div', 0.25, half));
}

/** log(1 + excess), where 1 + excess tends to 2x. For a large x it uses that limit, since `excess` may have overflowed. */
function logTendingToTwice(code: Routine, excess: Vector, x: Vector): Vector {
  const isLarge = code.apply('less', 2 ** 24, x);
  const logarithm = log1p(code, code.apply('select', isLarge, x, excess));
  return code.apply('add', logarithm, code.apply('and', isLarge, Math.LN2));
}

export function asinh(code: Routine, x: Vector): Vector {
  const size = abs(code, x);
  const divisor = code.apply('add', code.apply('sqrt', code.apply('multiplyAdd', x, x, 1)), 1);
  const excess = code.apply('multiplyAdd', code.apply('div', size, divisor), size, size);
  return timesSignOf(code, logTendingToTwice(code, excess, size), x);
}

export function acosh(code: Routine, x: Vector): Vector {
  const root = code.apply('sqrt', code.apply('multiplyAdd', x, x, -1));
  const excess = code.apply('add', code.apply('sub', x, 1), root);
  return nanWhere(code, code.apply('less', x, 1), logTendingToTwice(code, excess, x));
}

export function atanh(code: Routine, x: Vector): Vector {
  const size = abs(code, x);
  const ratio = code.apply('div', code.apply('add', size, size), code.apply('sub', 1, size));
  return timesSignOf(code, code.apply('mul', log1p(code, ratio), 0.5), x);
}
