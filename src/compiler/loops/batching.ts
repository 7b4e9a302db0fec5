/** Computes a node of a loop's step for all steps at once, from its operands stacked along a time axis. */
import type { Builder } from '../../plan/builder.ts';
import { ELEMENTWISE, type Op } from '../../plan/operators.ts';
import { type AnyNode, isOneOf, type Node, type Shape, sameShape, type Value } from '../../plan/plan.ts';

/** The values of a step, seen from outside its loop. */
export interface Stacks {
  readonly builder: Builder;
  readonly steps: number;
  varies(value: Value): boolean;
  producer(value: Value): AnyNode | undefined;
  stackOf(value: Value): Value;
}

/** These operators process the rows of their first operand independently, and are faster on many rows at once. */
export function isProduct(node: AnyNode): boolean {
  return isOneOf(node, ['Gemm', 'Convolve', 'ConvolveInputGradient']);
}

export function canBatch(node: AnyNode, varies: Stacks['varies']): boolean {
  if (!isProduct(node)) return isOneOf(node, [...ELEMENTWISE, 'Cast', 'Clip', 'LeakyRelu', 'Reshape']);
  const [rows, weights, addend] = node.inputs;
  if (!varies(rows) || varies(weights) || (node.op === 'Gemm' && node.attributes.transposeA)) return false;
  return !addend || (varies(addend) ? sameShape(addend.shape, node.outputs[0].shape) : addend.shape.length < 2);
}

const lengthened = (shape: Shape, steps: number): Shape => shape.with(0, steps * shape[0]);

/** The values of all steps, concatenated along their first axis. */
function concatenateSteps(stacks: Stacks, value: Value): Value {
  return stacks.builder.reshape(stacks.stackOf(value), lengthened(value.shape, stacks.steps));
}

function repeat(builder: Builder, node: AnyNode, inputs: readonly Value[], shape: Shape): Value {
  const { op, attributes, outputs } = node as Node;
  return builder.emit<Op>(op, inputs, shape, attributes, outputs[0].dtype);
}

/** Returns the node's output for all steps, stacked. The node must satisfy `canBatch`. */
export function batchNode(stacks: Stacks, node: AnyNode): Value {
  const { builder, steps } = stacks;
  const [{ shape }] = node.outputs;
  const operands = (stacked: (operand: Value) => Value): Value[] =>
    node.inputs.map((input) => (stacks.varies(input) ? stacked(input) : input));
  if (node.op === 'Reshape') return builder.reshape(stacks.stackOf(node.inputs[0]), [steps, ...shape]);
  if (isProduct(node)) {
    const joined = operands((operand) => concatenateSteps(stacks, operand));
    return builder.reshape(repeat(builder, node, joined, lengthened(shape, steps)), [steps, ...shape]);
  }
  const aligned = operands((operand) => {
    const ones = Array<number>(shape.length - operand.shape.length).fill(1);
    return builder.reshape(stacks.stackOf(operand), [steps, ...ones, ...operand.shape]);
  });
  return repeat(builder, node, aligned, [steps, ...shape]);
}

/** The sum of a value over the steps. Where a step sums over its rows, that becomes one sum over all steps' rows. */
export function sumOverSteps(stacks: Stacks, value: Value): Value {
  const { builder, steps } = stacks;
  if (!stacks.varies(value)) return builder.map('Mul', value, steps);
  const node = stacks.producer(value);
  const sum = (term: Value): Value => sumOverSteps(stacks, term);
  const joined = (operand: Value): Value => concatenateSteps(stacks, operand);
  if (node && isOneOf(node, ['Add', 'Sub', 'Neg', 'Reshape', 'Transpose', 'Concat'])) {
    return repeat(builder, node, node.inputs.map(sum), value.shape);
  }
  const sumsRows =
    node?.op === 'ConvolveFilterGradient' ||
    (node?.op === 'Gemm' && node.attributes.transposeA && !node.attributes.transposeB) ||
    (node?.op === 'ReduceSum' && node.attributes.axes[0] === 0);
  if (!sumsRows) return builder.reduce('ReduceSum', stacks.stackOf(value), [0]);
  const [factors, addend] = [node.inputs.slice(0, 2), node.inputs.slice(2)];
  return repeat(builder, node, [...factors.map(joined), ...addend.map(sum)], value.shape);
}
