/** Constant folding. */
import { constant } from '../builder.ts';
import { numberIn } from '../pattern.ts';
import { sameShape, type Value } from '../plan.ts';
import { passOf, type Rule } from '../rewrite.ts';

const ARITHMETIC: Readonly<Record<string, (a: number, b: number) => number>> = {
  Add: (a, b) => a + b,
  Sub: (a, b) => a - b,
  Mul: (a, b) => a * b,
  Div: (a, b) => a / b,
  Neg: (a) => -a,
  Sqrt: Math.sqrt,
  Reciprocal: (a) => 1 / a,
};

const foldArithmetic: Rule = (node) => {
  const [{ shape, dtype }] = node.outputs;
  const compute = ARITHMETIC[node.op];
  const isKnown = (operand: Value): boolean =>
    operand.data !== undefined && (operand.data.length === 1 || sameShape(operand.shape, shape));
  if (!compute || dtype !== 'float32' || !node.inputs.every(isKnown)) return undefined;
  const [left, right = left] = node.inputs.map(({ data }) => data ?? []);
  const length = Math.max(left.length, right.length);
  return constant(
    Array.from({ length }, (_, index) => compute(left[index % left.length], right[index % right.length])),
    shape,
  );
};

const foldReshape: Rule = ({ op, inputs: [input], outputs: [output] }) =>
  op === 'Reshape' && input.data ? { ...output, data: input.data } : undefined;

const NEUTRAL: Readonly<Record<string, readonly [left: number, right: number]>> = {
  Add: [0, 0],
  Mul: [1, 1],
  Sub: [Number.NaN, 0],
  Div: [Number.NaN, 1],
};

const dropNeutralOperand: Rule = (node, graph) => {
  const side = NEUTRAL[node.op]?.findIndex((neutral, index) => numberIn(node.inputs[index]) === neutral) ?? -1;
  return side < 0 ? undefined : graph.reshape(node.inputs[1 - side], node.outputs[0].shape);
};

export const foldConstants = passOf(foldArithmetic, foldReshape, dropNeutralOperand);
