import type * as tf from '@tensorflow/tfjs';
import { type Builder, scalar } from '../../plan/builder.ts';
import type { ElementwiseOp } from '../../plan/operators.ts';
import type { DType, Value } from '../../plan/plan.ts';
import { type Lowering, type Lowerings, NotCompilable } from './lowering.ts';

type Unary = (b: Builder, x: Value) => Value;
type Binary = (b: Builder, x: Value, y: Value) => Value;

const FLOAT_MAX = 3.4028234663852886e38;

function commonType(x: Value, y: Value): DType {
  return x.dtype === 'float32' || y.dtype === 'float32' ? 'float32' : 'int32';
}

/** Computed in float32, the only type that these operators take. */
function unary(compute: ElementwiseOp | Unary, keepsType = false): Lowering {
  return (b, { x }) => {
    const input = b.cast(x, 'float32');
    const result = typeof compute === 'string' ? b.map(compute, input) : compute(b, input);
    return keepsType ? b.cast(result, x.dtype) : result;
  };
}

function binary(compute: ElementwiseOp | Binary, dtype?: DType): Lowering {
  return (b, inputs) => {
    const [x, y] = [inputs.a, inputs.b].map((operand) => b.cast(operand, dtype ?? commonType(inputs.a, inputs.b)));
    return typeof compute === 'string' ? b.map(compute, x, y) : compute(b, x, y);
  };
}

const square: Unary = (b, x) => b.map('Mul', x, x);
const rsqrt: Unary = (b, x) => b.map('Reciprocal', b.map('Sqrt', x));
const floorDivide: Binary = (b, x, y) => b.map('Floor', b.map('Div', x, y));

function clip(b: Builder, x: Value, min: number, max: number): Value {
  return b.emit('Clip', [x], x.shape, {
    min: Math.fround(Math.max(min, -FLOAT_MAX)),
    max: Math.fround(Math.min(max, FLOAT_MAX)),
  });
}

/** `log(1 + x)` alone loses a small x to rounding; the quotient undoes that. */
const log1p: Unary = (b, x) => {
  const sum = b.map('Add', x, 1);
  const kept = b.map('Sub', sum, 1);
  return b.map('Where', b.map('Equal', kept, 0), x, b.map('Mul', b.map('Log', sum), b.map('Div', x, kept)));
};

/** Near zero, `tanh(x / 2) * (exp(x) + 1)` keeps the digits that `exp(x) - 1` cancels. */
const expm1: Unary = (b, x) => b.map('Mul', b.map('Tanh', b.map('Mul', x, 0.5)), b.map('Add', b.map('Exp', x), 1));

const atan2: Binary = (b, y, x) => {
  const halfTurn = b.map('Where', b.map('Less', y, 0), -Math.PI, Math.PI);
  const slope = b.map('Where', b.map('Equal', y, 0), 0, b.map('Div', y, x));
  return b.map('Add', b.map('Atan', slope), b.map('Where', b.map('Less', x, 0), halfTurn, 0));
};

function leakyRelu(b: Builder, x: Value, alpha: number): Value {
  return b.emit('LeakyRelu', [x], x.shape, { alpha });
}

function prelu(b: Builder, x: Value, alpha: Value): Value {
  return b.map('Where', b.map('Less', x, 0), b.map('Mul', x, alpha), x);
}

const PLAIN_ACTIVATIONS: Readonly<Record<string, ElementwiseOp>> = { relu: 'Relu', elu: 'Elu', sigmoid: 'Sigmoid' };

export interface FusedAttrs {
  readonly activation?: string;
  readonly leakyreluAlpha?: number;
}

/** The activation at the end of one of tfjs's fused kernels. */
export function activate(b: Builder, x: Value, attrs: FusedAttrs, preluWeights?: Value): Value {
  const { activation = 'linear' } = attrs;
  if (activation === 'linear') return x;
  if (activation === 'relu6') return clip(b, x, 0, 6);
  if (activation === 'leakyrelu') return leakyRelu(b, x, attrs.leakyreluAlpha ?? 0.2);
  if (activation === 'prelu' && preluWeights) return prelu(b, x, preluWeights);
  const op = PLAIN_ACTIVATIONS[activation];
  if (!op) throw new NotCompilable(`uses the fused activation "${activation}", which has no lowering`);
  return b.map(op, x);
}

export function supportedType(dtype: tf.DataType): DType {
  if (dtype === 'string' || dtype === 'complex64') throw new NotCompilable(`uses a tensor of type ${dtype}`);
  return dtype;
}

const SAME_NAMES = [
  ...(['Elu', 'Erf', 'Exp', 'Log', 'Reciprocal', 'Selu', 'Sigmoid', 'Softplus', 'Sqrt'] as const),
  ...(['Acos', 'Acosh', 'Asin', 'Asinh', 'Atan', 'Atanh', 'Cos', 'Cosh', 'Sin', 'Sinh', 'Tan', 'Tanh'] as const),
];

export const elementwise: Lowerings = {
  ...Object.fromEntries(SAME_NAMES.map((name) => [name, unary(name)])),
  ...Object.fromEntries((['Ceil', 'Floor', 'Relu', 'Round', 'Sign'] as const).map((name) => [name, unary(name, true)])),
  Abs: (b, { x }) => b.map('Abs', x),
  Neg: (b, { x }) => b.map('Neg', x),
  Square: (b, { x }) => square(b, x),
  Rsqrt: unary(rsqrt),
  Log1p: unary(log1p),
  Expm1: unary(expm1),
  Relu6: unary((b, x) => clip(b, x, 0, 6), true),
  IsNan: unary('IsNaN'),
  IsInf: unary('IsInf'),
  IsFinite: unary((b, x) => b.map('LessOrEqual', b.map('Abs', x), FLOAT_MAX)),
  LogicalNot: (b, { x }) => b.map('Not', x),
  LeakyRelu: (b, { x }, { alpha }: tf.LeakyReluAttrs) => leakyRelu(b, x, alpha),
  Prelu: (b, { x, alpha }) => prelu(b, x, alpha),
  EluGrad: (b, { dy, y }) => b.map('Mul', dy, b.map('Add', b.map('Min', y, 0), 1)),
  ClipByValue: (b, { x }, { clipValueMin, clipValueMax }: tf.ClipByValueAttrs) =>
    b.cast(clip(b, b.cast(x, 'float32'), clipValueMin, clipValueMax), x.dtype),
  Step: (b, { x }, { alpha }: tf.StepAttrs) => {
    const positive = b.map('Greater', x, 0);
    return b.cast(alpha === 0 ? positive : b.map('Where', positive, 1, alpha), x.dtype);
  },
  Cast: (b, { x }, { dtype }: tf.CastAttrs) => b.cast(x, supportedType(dtype)),
  Identity: (_, { x }) => x,
  ZerosLike: (b, { x }) => b.expand(scalar(0, x.dtype), x.shape),
  OnesLike: (b, { x }) => b.expand(scalar(1, x.dtype), x.shape),

  Add: binary('Add'),
  AddN: (b, terms) => Object.values(terms).reduce((total, term) => b.map('Add', total, term)),
  Sub: binary('Sub'),
  Multiply: binary('Mul'),
  RealDiv: binary('Div', 'float32'),
  FloorDiv: binary((b, x, y) => b.cast(floorDivide(b, x, y), 'int32'), 'float32'),
  Mod: binary((b, x, y) =>
    x.dtype === 'int32' ? b.map('Mod', x, y) : b.map('Sub', x, b.map('Mul', floorDivide(b, x, y), y)),
  ),
  Pow: binary('Pow'),
  Maximum: binary('Max'),
  Minimum: binary('Min'),
  Atan2: binary(atan2, 'float32'),
  SquaredDifference: binary((b, x, y) => square(b, b.map('Sub', x, y))),
  Equal: binary('Equal'),
  NotEqual: binary((b, x, y) => b.map('Not', b.map('Equal', x, y))),
  Greater: binary('Greater'),
  GreaterEqual: binary('GreaterOrEqual'),
  Less: binary('Less'),
  LessEqual: binary('LessOrEqual'),
  LogicalAnd: binary('And', 'bool'),
  LogicalOr: binary('Or', 'bool'),
  Select: (b, { condition, t, e }) => {
    const dtype = commonType(t, e);
    const chosen = b.map('Where', condition, b.cast(t, dtype), b.cast(e, dtype));
    return t.dtype === e.dtype ? b.cast(chosen, t.dtype) : chosen;
  },

  FusedBatchNorm: (b, { x, mean, variance, scale, offset }, { varianceEpsilon }: tf.FusedBatchNormAttrs) => {
    const inverseDeviation = rsqrt(b, b.map('Add', variance, varianceEpsilon));
    const factor = scale ? b.map('Mul', inverseDeviation, scale) : inverseDeviation;
    const scaled = b.map('Mul', b.map('Sub', x, mean), factor);
    return offset ? b.map('Add', scaled, offset) : scaled;
  },
};
