/** Makes the backward pass of a ReLU cheap, and lets its input be fused away. */

import { match } from '../../plan/pattern.ts';
import { sameShape, type Value } from '../../plan/plan.ts';
import { passOf, type Rule } from '../../plan/rewrite.ts';

/** Derives the gradient's mask from the ReLU's output, which the backward pass keeps anyway. */
export function maskFromOutputs(): Rule {
  const rectified = new Map<Value, Value>();
  return ({ op, inputs: [input], outputs: [output] }, graph) => {
    if (op === 'Relu') rectified.set(input, output);
    const found = op === 'Cast' && output.dtype === 'float32' ? match(graph, input, ['Greater', 'x', 0]) : undefined;
    if (found?.x.dtype !== 'float32' || !sameShape(found.x.shape, output.shape)) return undefined;
    return graph.map('Step', rectified.get(found.x) ?? found.x);
  };
}

/** Only the maxima get a gradient, so masking the small pooled image is equivalent to masking the whole one. */
const maskPooled: Rule = (node, graph) => {
  if (node.op !== 'Mul') return undefined;
  for (const [gradient, mask] of [node.inputs, node.inputs.toReversed()]) {
    const [unpool, masking] = [graph.soleProducer(gradient, 'MaxPoolGradient'), graph.producer(mask, 'Step')];
    if (!unpool || !masking || masking.inputs[0] !== unpool.inputs[1]) continue;
    const [pooledGradient, image, maxima] = unpool.inputs;
    const masked = graph.map('Mul', pooledGradient, graph.repeat(masking, [maxima], maxima.shape));
    return graph.repeat(unpool, [masked, image, maxima]);
  }
  return undefined;
};

/** Unpooling only moves gradients about within a channel, so a bias's gradient can be summed before it. */
const sumPooled: Rule = (node, graph) => {
  if (node.op !== 'ReduceSum') return undefined;
  const unpool = graph.producer(node.inputs[0], 'MaxPoolGradient');
  if (!unpool) return undefined;
  const { axes } = node.attributes;
  const coversArea = unpool.outputs[0].shape.slice(1, -1).every((_, axis) => axes.includes(axis + 1));
  return coversArea ? graph.repeat(node, [unpool.inputs[0]]) : undefined;
};

export const workBeforeUnpooling = passOf(maskPooled, sumPooled);
