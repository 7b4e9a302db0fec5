/** The activations that are built on the exponential, and the error function of GELU. */
import type { Routine, Vector } from '../language.ts';
import { exp, expm1OfNegative, log1p } from './exponential.ts';
import { abs, minusAbs, polynomial, SIGN_BIT, timesSignOf } from './floats.ts';

const SELU = { scale: 1.0507009873554805, alpha: 1.6732632423543772 };

/** erf(x) / x - 1 in x², for |x| ≤ 1. */
const ERF = [0.12837912, -0.37612325, 0.11280175, -0.026711227, 0.004917484, -0.00056312163];
/** The eighth root of 1 - erf(1 + t), for 0 ≤ t ≤ 3. Three squarings are much cheaper than an exponential. */
const ERFC_ROOT = [0.7935802, -0.26177937, -0.040446058, 0.018640203, 0.0028161404, -0.0015693316, 0.00015060877];

export function sigmoid(code: Routine, x: Vector): Vector {
  return code.apply('div', 1, code.apply('add', exp(code, code.apply('xor', x, SIGN_BIT)), 1));
}

export function softplus(code: Routine, x: Vector): Vector {
  return code.apply('add', log1p(code, exp(code, minusAbs(code, x))), code.apply('max', x, 0));
}

export function elu(code: Routine, x: Vector): Vector {
  const below = expm1OfNegative(code, x);
  return code.apply('select', code.apply('less', x, 0), below, x);
}

export function selu(code: Routine, x: Vector): Vector {
  const below = code.apply('mul', expm1OfNegative(code, x), SELU.scale * SELU.alpha);
  return code.apply('select', code.apply('less', x, 0), below, code.apply('mul', x, SELU.scale));
}

export function erf(code: Routine, x: Vector): Vector {
  const beyondOne = code.apply('min', code.apply('sub', abs(code, x), 1), 3);
  const eighthRoot = polynomial(code, beyondOne, ERFC_ROOT);
  const fourthRoot = code.apply('mul', eighthRoot, eighthRoot);
  const root = code.apply('mul', fourthRoot, fourthRoot);
  const far = timesSignOf(code, code.apply('sub', 1, code.apply('mul', root, root)), x);
  const square = code.apply('mul', x, x);
  const near = code.apply('multiplyAdd', polynomial(code, square, ERF), x, x);
  return code.apply('select', code.apply('less', 1, square), far, near);
}
