/** Removes reshapes, transposes, splits and casts that cancel out or change nothing. */
import { isOneOf, type Shape, sameShape, type Value } from '../plan.ts';
import { passOf, type Rewriter, type Rule } from '../rewrite.ts';

function unshaped(graph: Rewriter, value: Value): Value {
  return graph.producer(value, 'Reshape')?.inputs[0] ?? value;
}

function reshaped(graph: Rewriter, value: Value, shape: Shape): Value {
  const source = unshaped(graph, value);
  return sameShape(source.shape, shape) ? source : graph.reshape(source, shape);
}

const joinReshapes: Rule = ({ op, inputs, outputs: [{ shape }] }, graph) => {
  if (op !== 'Reshape') return undefined;
  const [input] = inputs;
  return graph.producer(input, 'Reshape') || sameShape(input.shape, shape) ? reshaped(graph, input, shape) : undefined;
};

const joinTransposes: Rule = (node, graph) => {
  if (node.op !== 'Transpose') return undefined;
  const [input] = node.inputs;
  const { perm } = node.attributes;
  const moved = perm.filter((axis) => input.shape[axis] !== 1);
  if (moved.every((axis, index) => index === 0 || moved[index - 1] < axis))
    return reshaped(graph, input, node.outputs[0].shape);
  const inner = graph.producer(input, 'Transpose');
  if (!inner) return undefined;
  const composed = perm.map((axis) => inner.attributes.perm[axis]);
  return graph.transpose(inner.inputs[0], composed);
};

/** The value before a reshape that only prepended axes of length 1. */
function withoutLeadingOnes(graph: Rewriter, value: Value): Value {
  const source = unshaped(graph, value);
  const added = value.shape.length - source.shape.length;
  return added > 0 && sameShape(value.shape, [...Array(added).fill(1), ...source.shape]) ? source : value;
}

const broadcastUnshaped: Rule = (node, graph) => {
  if (!isOneOf(node, ['Add', 'Sub', 'Mul', 'Div'])) return undefined;
  const operands = node.inputs.map((operand) => withoutLeadingOnes(graph, operand));
  if (operands.every((operand, index) => operand === node.inputs[index])) return undefined;
  return reshaped(graph, graph.map(node.op, ...operands), node.outputs[0].shape);
};

const sumUnshaped: Rule = (node, graph) => {
  if (node.op !== 'ReduceSum') return undefined;
  const [input] = node.inputs;
  const source = withoutLeadingOnes(graph, input);
  if (source === input) return undefined;
  const shifted = node.attributes.axes.map((axis) => axis - input.shape.length + source.shape.length);
  const axes = shifted.filter((axis) => axis >= 0);
  return reshaped(graph, graph.reduce(node.op, source, axes), node.outputs[0].shape);
};

/** Parts along the first axis are contiguous, so concatenating them restores the source however they were reshaped. */
const rejoinSplit: Rule = (node, graph) => {
  if (node.op !== 'Concat' || node.attributes.axis !== 0) return undefined;
  const parts = node.inputs.map((part) => unshaped(graph, part));
  const split = graph.producer(parts[0], 'Split');
  const isWhole =
    split?.attributes.axis === 0 &&
    split.outputs.length === parts.length &&
    split.outputs.every((output, index) => output === parts[index]);
  return isWhole ? reshaped(graph, split.inputs[0], node.outputs[0].shape) : undefined;
};

/** A bidirectional layer reverses the sequence that its backward layer has already reversed. */
const joinReversals: Rule = (node, graph) => {
  const inner = node.op === 'Slice' ? graph.producer(node.inputs[0], 'Slice') : undefined;
  if (node.op !== 'Slice' || !inner) return undefined;
  const [source] = inner.inputs;
  const cancels =
    sameShape(source.shape, node.outputs[0].shape) && sameShape(inner.attributes.steps, node.attributes.steps);
  return cancels ? source : undefined;
};

const joinCasts: Rule = ({ op, inputs, outputs }, graph) => {
  const source = op === 'Cast' ? graph.producer(inputs[0], 'Cast')?.inputs[0] : undefined;
  return source?.dtype === 'bool' ? graph.cast(source, outputs[0].dtype) : undefined;
};

export const removeReshapes = passOf(
  joinReshapes,
  joinTransposes,
  broadcastUnshaped,
  sumUnshaped,
  rejoinSplit,
  joinReversals,
  joinCasts,
);
