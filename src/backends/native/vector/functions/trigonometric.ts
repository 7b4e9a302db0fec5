/**
 * The trigonometric functions and their inverses. An angle keeps its full accuracy up to 5e6, where floats are half a
 * radian apart. Beyond that, sines and cosines are only sure to lie between -1 and 1.
 */
import { type Routine, type Vector, words } from '../language.ts';
import { abs, clamp, oddSeries, polynomial, ROUNDER, timesSignOf } from './floats.ts';

/** Three floats whose sum is π / 2 to 72 bits. */
const QUARTER_TURN = [1.5707964, -4.371139e-8, -1.7151245e-15];

/** (sin(x) - x) / x³ in x², for |x| ≤ 1: more than π / 4, since the quarter turns in a large angle are counted roughly. */
const SIN = [-0.16666667, 0.008333354, -0.000198424, 2.7264512e-6];
/** cos(x) in x², on the same interval. */
const COS = [1, -0.49999997, 0.041666415, -0.001388211, 2.4071975e-5];
/** (asin(x) - x) / x³ in x², for |x| ≤ ½. */
const ASIN = [0.16666752, 0.074953094, 0.04546915, 0.024184778, 0.042158306];
/** (atan(x) - x) / x³ in x², for |x| ≤ 1. */
const ATAN = [-0.33333153, 0.19993769, -0.14211024, 0.10665893, -0.075519934, 0.043209426, -0.01636652, 0.0029203598];

/** An angle as a number of quarter turns, of which only the lowest two bits count, and what is left over. */
interface Angle {
  readonly quarters: Vector;
  readonly sine: Vector;
  readonly cosine: Vector;
}

function angleOfSize(code: Routine, x: Vector): Angle {
  const size = abs(code, x);
  const quarters = code.apply('multiplyAdd', size, 2 / Math.PI, ROUNDER);
  const count = code.apply('sub', quarters, ROUNDER);
  const left = QUARTER_TURN.reduce((sum, part) => code.apply('multiplyAdd', count, -part, sum), size);
  const rest = clamp(code, left, -1, 1);
  return { quarters, sine: oddSeries(code, rest, SIN), cosine: polynomial(code, code.apply('mul', rest, rest), COS) };
}

function sineOf(code: Routine, { quarters, sine, cosine }: Angle): Vector {
  const isEven = code.apply('equalInt', code.apply('and', quarters, words(1)), words(0));
  return timesSignOf(code, code.apply('select', isEven, sine, cosine), code.counted('shiftLeft', quarters, 30));
}

function cosineOf(code: Routine, angle: Angle): Vector {
  return sineOf(code, { ...angle, quarters: code.apply('addInt', angle.quarters, words(1)) });
}

export const sin = (code: Routine, x: Vector): Vector => timesSignOf(code, sineOf(code, angleOfSize(code, x)), x);
export const cos = (code: Routine, x: Vector): Vector => cosineOf(code, angleOfSize(code, x));

export function tan(code: Routine, x: Vector): Vector {
  const angle = angleOfSize(code, x);
  return timesSignOf(code, code.apply('div', sineOf(code, angle), cosineOf(code, angle)), x);
}

/** acos(x) for x ≥ ½, by the half angle. */
function acosNearOne(code: Routine, x: Vector): Vector {
  const half = oddSeries(code, code.apply('sqrt', code.apply('multiplyAdd', x, -0.5, 0.5)), ASIN);
  return code.apply('add', half, half);
}

export function asin(code: Routine, x: Vector): Vector {
  const size = abs(code, x);
  const far = timesSignOf(code, code.apply('sub', Math.PI / 2, acosNearOne(code, size)), x);
  return code.apply('select', code.apply('less', size, 0.5), oddSeries(code, x, ASIN), far);
}

export function acos(code: Routine, x: Vector): Vector {
  const size = abs(code, x);
  const fromEnd = timesSignOf(code, acosNearOne(code, size), x);
  const far = code.apply('add', fromEnd, code.apply('and', code.apply('less', x, 0), Math.PI));
  const near = code.apply('sub', Math.PI / 2, oddSeries(code, x, ASIN));
  return code.apply('select', code.apply('less', size, 0.5), near, far);
}

export function atan(code: Routine, x: Vector): Vector {
  const size = abs(code, x);
  const angle = oddSeries(code, code.apply('min', code.apply('div', 1, size), size), ATAN);
  const isSteep = code.apply('less', 1, size);
  return timesSignOf(code, code.apply('select', isSteep, code.apply('sub', Math.PI / 2, angle), angle), x);
}
