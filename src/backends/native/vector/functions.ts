/**
 * The functions that no processor has an instruction for, by their names in the plan. None branches or changes its
 * operands, and all expect subnormals to be flushed. `Exp`, `Log`, `Tanh`, `Sigmoid` and `Erf` are within about 3 ulp,
 * and the other functions of floats within 1e-6 in relative error.
 */
import { elu, erf, selu, sigmoid, softplus } from './functions/activations.ts';
import { exp, log, pow } from './functions/exponential.ts';
import { acosh, asinh, atanh, cosh, sinh, tanh } from './functions/hyperbolic.ts';
import { modInt, powInt } from './functions/integer.ts';
import { acos, asin, atan, cos, sin, tan } from './functions/trigonometric.ts';
import type { Routine, Vector } from './language.ts';

export const FUNCTIONS = {
  Exp: exp,
  Log: log,
  Pow: pow,
  Erf: erf,
  Sigmoid: sigmoid,
  Softplus: softplus,
  Elu: elu,
  Selu: selu,
  Sin: sin,
  Cos: cos,
  Tan: tan,
  Asin: asin,
  Acos: acos,
  Atan: atan,
  Sinh: sinh,
  Cosh: cosh,
  Tanh: tanh,
  Asinh: asinh,
  Acosh: acosh,
  Atanh: atanh,
  PowInt: powInt,
  ModInt: modInt,
} satisfies Record<string, (code: Routine, ...operands: Vector[]) => Vector>;
