/**
 * tfjs's gradients spread small values to full size and multiply by them one at a time; batch normalisation makes
 * some twenty passes over its input that way. These rules keep small values small, and apply them together, last.
 */
import { broadcastShapes, scalar } from '../builder.ts';
import { match } from '../pattern.ts';
import { isOneOf, type Shape, sameShape, type Value } from '../plan.ts';
import { passOf, type Rewriter, type Rule } from '../rewrite.ts';

const BROADCASTING = ['Add', 'Sub', 'Mul', 'Div', 'Neg', 'Max', 'Min', 'Where'] as const;

const expandLast: Rule = (node, graph) => {
  const [{ shape }] = node.outputs;
  const source = (value: Value): Value => graph.producer(value, 'Expand')?.inputs[0] ?? value;
  if (node.op === 'Expand' && sameShape(node.inputs[0].shape, shape)) return node.inputs[0];
  if (node.op !== 'Reshape' && !isOneOf(node, BROADCASTING)) return undefined;
  const operands = node.inputs.map(source);
  if (operands.every((operand, index) => operand === node.inputs[index])) return undefined;
  if (node.op === 'Reshape') return operands[0].shape.length === 0 ? graph.expand(operands[0], shape) : undefined;
  return graph.expand(graph.map(node.op, ...operands), shape);
};

/** Whether `factor` is the same all along these axes of `shape`. */
function isConstantAlong(factor: Value, shape: Shape, axes: readonly number[]): boolean {
  return axes.every((axis) => (factor.shape[axis - shape.length + factor.shape.length] ?? 1) === 1);
}

/** Splits a product of a full-sized value and a smaller factor. */
function scaled(graph: Rewriter, operands: readonly Value[] | undefined, shape: Shape): [Value, Value] | undefined {
  const full = operands?.filter((operand) => sameShape(operand.shape, shape));
  if (!operands || full?.length !== 1 || full[0].dtype !== 'float32' || graph.producer(full[0], 'Expand'))
    return undefined;
  return [full[0], operands[0] === full[0] ? operands[1] : operands[0]];
}

function factorsOf(graph: Rewriter, value: Value): readonly Value[] | undefined {
  return graph.producer(value, 'Mul')?.inputs;
}

const joinFactors: Rule = (node, graph) => {
  const [{ shape }] = node.outputs;
  const outer = node.op === 'Mul' ? scaled(graph, node.inputs, shape) : undefined;
  const inner = outer && scaled(graph, factorsOf(graph, outer[0]), shape);
  if (!inner || sameShape(broadcastShapes(inner[1].shape, outer[1].shape), shape)) return undefined;
  return graph.map('Mul', inner[0], graph.map('Mul', inner[1], outer[1]));
};

const scaleAfterSum: Rule = (node, graph) => {
  if (node.op !== 'ReduceSum') return undefined;
  const [input] = node.inputs;
  const { axes } = node.attributes;
  const factors: Value[] = [];
  const stripped = (value: Value): Value => {
    const [full, factor] = scaled(graph, factorsOf(graph, value), input.shape) ?? [];
    if (!full || !factor || !isConstantAlong(factor, input.shape, axes)) return value;
    factors.push(factor);
    return stripped(full);
  };
  const core = stripped(input);
  const terms = factorsOf(graph, core)?.map(stripped);
  if (factors.length === 0) return undefined;
  const summand = terms ? graph.map('Mul', ...terms) : core;
  // Where the summed axes lead, the factors line up with the sum without them, and equal sums can be shared.
  const total = graph.reduce(
    node.op,
    summand,
    axes,
    axes.some((axis, index) => axis !== index),
  );
  return graph.reshape(
    factors.reduce((product, factor) => graph.map('Mul', product, factor), total),
    node.outputs[0].shape,
  );
};

/** The gradient of a variance includes the sum of the deviations from the mean, which is zero. */
const dropSumOfDeviations: Rule = (node, graph) => {
  if (node.op !== 'ReduceSum') return undefined;
  const found = match(graph, node.inputs[0], ['Sub', 'x', ['ReduceMean:mean', 'x']]);
  const mean = graph.producer(found?.mean, 'ReduceMean');
  const { axes } = node.attributes;
  const isZero = mean && sameShape(mean.attributes.axes, axes) && axes.every((axis, index) => axis === index);
  return isZero ? graph.expand(scalar(0), node.outputs[0].shape) : undefined;
};

export const deferBroadcasts = passOf(expandLast, joinFactors, scaleAfterSum, dropSumOfDeviations);
