import type { ElementwiseOp } from '../../../plan/operators.ts';
import type { DType } from '../../../plan/plan.ts';
import { apply, type Expr, type ExprOp, float, integer } from '../graph/kernel.ts';
import type { Tensor } from '../graph/tensor.ts';
import type { OpCall, OpLowerings } from './lowering.ts';

type Formula = ExprOp | ((...operands: Expr[]) => Expr);

const SIGN_BIT = integer(0x80000000);
const not = (x: Expr): Expr => apply('xor', x, integer(-1));
const abs = (x: Expr): Expr => apply('andNot', SIGN_BIT, x);
const isPositive = (x: Expr): Expr => apply('less', 0, x);
const negatedInt = (x: Expr): Expr => apply('subInt', integer(0), x);

/** The plain instruction propagates a NaN only from its second operand, which suffices if the first is a constant. */
const extreme =
  (plain: ExprOp, careful: ExprOp): Formula =>
  (a, b) => {
    if (b.op === 'constant') return apply(plain, b, a);
    return apply(a.op === 'constant' ? plain : careful, a, b);
  };

/** Takes the formula for floats, and the one for integers and booleans if that differs. */
function elementwise(onFloats: Formula, onIntegers = onFloats): (call: OpCall<ElementwiseOp>) => Tensor {
  return ({ builder, operands, inputs, shape }) => {
    const formula = inputs[0].dtype === 'float32' ? onFloats : onIntegers;
    const parts = operands.map((operand) => builder.expand(operand, shape).expr);
    return { shape, expr: typeof formula === 'string' ? apply(formula, ...parts) : formula(...parts) };
  };
}

export function cast(x: Expr, from: DType, to: DType): Expr {
  if (from === to) return x;
  if (from === 'bool') return apply('and', x, to === 'float32' ? float(1) : integer(1));
  if (to === 'bool') return not(apply(from === 'float32' ? 'equal' : 'equalInt', x, 0));
  return apply(to === 'float32' ? 'toFloat' : 'toInt', x);
}

export const elementwiseLowerings: OpLowerings<ElementwiseOp | 'Cast' | 'Clip' | 'LeakyRelu'> = {
  Abs: elementwise(abs, (x) => apply('maxInt', x, negatedInt(x))),
  Neg: elementwise((x) => apply('xor', x, SIGN_BIT), negatedInt),
  Sign: elementwise((x) => apply('select', isPositive(abs(x)), apply('or', apply('and', x, SIGN_BIT), 1), x)),
  Step: elementwise((x) => apply('and', isPositive(x), 1)),
  Ceil: elementwise('ceil'),
  Floor: elementwise('floor'),
  Round: elementwise('round'),
  Sqrt: elementwise('sqrt'),
  Reciprocal: elementwise((x) => apply('div', 1, x)),
  Relu: elementwise((x) => apply('max', 0, x)),
  Exp: elementwise('Exp'),
  Log: elementwise('Log'),
  Erf: elementwise('Erf'),
  Elu: elementwise('Elu'),
  Selu: elementwise('Selu'),
  Sigmoid: elementwise('Sigmoid'),
  Softplus: elementwise('Softplus'),
  Tanh: elementwise('Tanh'),
  Sin: elementwise('Sin'),
  Cos: elementwise('Cos'),
  Tan: elementwise('Tan'),
  Asin: elementwise('Asin'),
  Acos: elementwise('Acos'),
  Atan: elementwise('Atan'),
  Sinh: elementwise('Sinh'),
  Cosh: elementwise('Cosh'),
  Asinh: elementwise('Asinh'),
  Acosh: elementwise('Acosh'),
  Atanh: elementwise('Atanh'),

  Add: elementwise('add', 'addInt'),
  Sub: elementwise('sub', 'subInt'),
  Mul: elementwise('mul', 'mulInt'),
  Div: elementwise('div'),
  Pow: elementwise('Pow', 'PowInt'),
  Mod: elementwise('ModInt'),
  Max: elementwise(extreme('max', 'greatest'), 'maxInt'),
  Min: elementwise(extreme('min', 'least'), 'minInt'),

  Equal: elementwise('equal', 'equalInt'),
  Less: elementwise('less', (a, b) => apply('greaterInt', b, a)),
  LessOrEqual: elementwise('lessOrEqual', (a, b) => not(apply('greaterInt', a, b))),
  Greater: elementwise((a, b) => apply('less', b, a), 'greaterInt'),
  GreaterOrEqual: elementwise(
    (a, b) => apply('lessOrEqual', b, a),
    (a, b) => not(apply('greaterInt', b, a)),
  ),
  IsNaN: elementwise((x) => not(apply('equal', x, x))),
  IsInf: elementwise((x) => apply('equal', abs(x), Infinity)),
  And: elementwise('and'),
  Or: elementwise('or'),
  Not: elementwise(not),
  Where: elementwise('select'),

  Cast: ({ operands: [x], inputs, outputs }) => ({ ...x, expr: cast(x.expr, inputs[0].dtype, outputs[0].dtype) }),
  Clip: ({ operands: [x], attributes: { min, max } }) => ({ ...x, expr: apply('min', max, apply('max', min, x.expr)) }),
  LeakyRelu: ({ operands: [{ shape, expr }], attributes: { alpha } }) => ({
    shape,
    expr: apply('select', apply('less', expr, 0), apply('mul', expr, alpha), expr),
  }),
};
