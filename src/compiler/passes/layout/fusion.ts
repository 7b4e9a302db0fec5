/** The blocked convolution can add a bias and another image, then rectify, while a result is still in registers. */
import { type Node, sameShape, type Value } from '../../../plan/plan.ts';
import { numbersIn } from '../pattern.ts';
import { nameOf, operandsOf, passOf, type Rewriter, type Rule } from '../rewrite.ts';
import { BLOCKED } from './blocks.ts';

const CONV = `${BLOCKED}.Conv`;

/** The convolution that makes `value`, if it can take on more work. */
function openConvolution(graph: Rewriter, value: Value | undefined): Node | undefined {
  const node = graph.soleProducer(value, CONV);
  return node?.attributes.activation ? undefined : node;
}

/** Whether the convolution does nothing but add its bias. */
function isShift({ inputs: [, filter, bias, image], attributes }: Node): boolean {
  const isIdentity = filter?.data?.length === attributes.group && numbersIn(filter).every((weight) => weight === 1);
  return isIdentity && bias !== undefined && !image && Object.keys(attributes).length === 1;
}

const absorbBias: Rule = (node, graph) => {
  const inner = nameOf(node) === CONV && isShift(node) ? openConvolution(graph, node.inputs[0]) : undefined;
  if (!inner) return undefined;
  const [image, filter, bias, addend] = operandsOf(inner);
  const shift = operandsOf(node)[2];
  return graph.repeat(inner, [image, filter, bias ? graph.map('Add', bias, shift) : shift, addend]);
};

const absorbSum: Rule = (node, graph) => {
  if (node.op !== 'Add') return undefined;
  for (const [addend, result] of [operandsOf(node), operandsOf(node).toReversed()]) {
    const inner = openConvolution(graph, result);
    if (!inner || inner.inputs[3] || !sameShape(addend.shape, result.shape)) continue;
    return graph.repeat(inner, [inner.inputs[0], inner.inputs[1], inner.inputs[2], addend]);
  }
  return undefined;
};

const absorbRelu: Rule = (node, graph) => {
  const inner = node.op === 'Relu' ? openConvolution(graph, node.inputs[0]) : undefined;
  return inner && graph.repeat(inner, inner.inputs, undefined, { ...inner.attributes, activation: 'Relu' });
};

/** Between blocked and planar nodes an image need not pass through channels last. */
const reorderDirectly: Rule = (node, graph) => {
  const [input] = operandsOf(node);
  const inner = graph.producer(input);
  const between = (first: Node | undefined, op: string, second: Node | undefined, perm: number[]): boolean =>
    first !== undefined &&
    nameOf(first) === `${BLOCKED}.${op}` &&
    first.attributes.channels_last === 1 &&
    second?.op === 'Transpose' &&
    sameShape(second.attributes.perm as number[], perm);
  if (!inner) return undefined;
  if (between(node, 'ReorderInput', inner, [0, 2, 3, 1])) return graph.repeat(node, inner.inputs, undefined, {});
  if (!between(inner, 'ReorderOutput', node, [0, 3, 1, 2])) return undefined;
  return graph.repeat(inner, inner.inputs, node.outputs[0].shape, { channels: inner.attributes.channels });
};

export const fuseIntoConvolutions = passOf(absorbBias, absorbSum, absorbRelu, reorderDirectly);
