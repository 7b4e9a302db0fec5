/** The NCHWc convolution can add a bias and another image, then apply ReLU, while a result is still in registers. */
import { constant } from '../../../plan/builder.ts';
import { type AnyNode, type BackendNode, sameShape, type Value } from '../../../plan/plan.ts';
import { passOf, type Rewriter, type Rule } from '../../../plan/rewrite.ts';

const CONV = 'nchwc.Conv';

/** The convolution that produces `value`, if more work can be fused into it. */
function openConvolution(graph: Rewriter, value: Value): BackendNode | undefined {
  const node = graph.soleProducer(value, CONV);
  return node?.attributes.activation ? undefined : node;
}

/** Whether the convolution does nothing but add its bias. */
function isShift({ inputs: [, filter, bias, image], attributes }: BackendNode): boolean {
  const isIdentity =
    filter.data !== undefined && filter.data.length === attributes.group && filter.data.every((weight) => weight === 1);
  return isIdentity && bias !== undefined && !image && Object.keys(attributes).length === 1;
}

const absorbBias: Rule = (node, graph) => {
  const inner = node.op === CONV && isShift(node) ? openConvolution(graph, node.inputs[0]) : undefined;
  if (!inner) return undefined;
  const [image, filter, bias, ...addends] = inner.inputs;
  const shift = node.inputs[2];
  return graph.repeat(inner, [image, filter, bias ? graph.map('Add', bias, shift) : shift, ...addends]);
};

const absorbSum: Rule = (node, graph) => {
  if (node.op !== 'Add') return undefined;
  for (const [addend, result] of [node.inputs, node.inputs.toReversed()]) {
    const inner = openConvolution(graph, result);
    if (!inner || inner.inputs[3] || !sameShape(addend.shape, result.shape)) continue;
    // The addend is the fourth input, so there must be a third.
    const channels = result.shape[1];
    const [image, filter, bias = constant(new Float32Array(channels), [channels])] = inner.inputs;
    return graph.repeat(inner, [image, filter, bias, addend]);
  }
  return undefined;
};

const absorbRelu: Rule = (node, graph) => {
  const inner = node.op === 'Relu' ? openConvolution(graph, node.inputs[0]) : undefined;
  return inner && graph.repeat(inner, inner.inputs, undefined, { ...inner.attributes, activation: 'Relu' });
};

function transposes(node: AnyNode | undefined, perm: readonly number[]): node is AnyNode {
  return node?.op === 'Transpose' && sameShape(node.attributes.perm, perm);
}

/** Between NCHWc and planar nodes an image need not pass through channels last. */
const reorderDirectly: Rule = (node, graph) => {
  const inner = graph.producer(node.inputs[0]);
  if (node.op === 'nchwc.ReorderInput' && node.attributes.channels_last && transposes(inner, [0, 2, 3, 1])) {
    return graph.repeat(node, inner.inputs, undefined, {});
  }
  if (inner?.op === 'nchwc.ReorderOutput' && inner.attributes.channels_last && transposes(node, [0, 3, 1, 2])) {
    return graph.repeat(inner, inner.inputs, node.outputs[0].shape, { channels: inner.attributes.channels });
  }
  return undefined;
};

export const fuseIntoConvolutions = passOf(absorbBias, absorbSum, absorbRelu, reorderDirectly);
