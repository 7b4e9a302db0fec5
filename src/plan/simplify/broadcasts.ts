/**
 * tfjs's gradients, such as those of means and layer normalisation, broadcast small values to full size and multiply by
 * them one at a time. These rules combine the small values first, and broadcast as late as possible.
 */
import { broadcastShapes } from '../builder.ts';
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

/** Splits a product of a full-sized value and a smaller factor. */
function scaled(graph: Rewriter, operands: readonly Value[] | undefined, shape: Shape): [Value, Value] | undefined {
  const full = operands?.filter((operand) => sameShape(operand.shape, shape));
  if (!operands || full?.length !== 1 || full[0].dtype !== 'float32' || graph.producer(full[0], 'Expand'))
    return undefined;
  return [full[0], operands[0] === full[0] ? operands[1] : operands[0]];
}

const joinFactors: Rule = (node, graph) => {
  const [{ shape }] = node.outputs;
  const outer = node.op === 'Mul' ? scaled(graph, node.inputs, shape) : undefined;
  const inner = outer && scaled(graph, graph.producer(outer[0], 'Mul')?.inputs, shape);
  if (!inner || sameShape(broadcastShapes(inner[1].shape, outer[1].shape), shape)) return undefined;
  return graph.map('Mul', inner[0], graph.map('Mul', inner[1], outer[1]));
};

export const deferBroadcasts = passOf(expandLast, joinFactors);
