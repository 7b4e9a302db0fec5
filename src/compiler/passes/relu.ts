/** Makes the backward pass of a ReLU cheap, and lets its input be fused away. */
import { sameShape, type Value } from '../../plan/plan.ts';
import { SPATIAL } from '../spatial.ts';
import { match, numbersIn } from './pattern.ts';
import { operandsOf, passOf, type Rewriter, type Rule } from './rewrite.ts';

const FLOAT_MAX = 3.4028234663852886e38;
const MAX_POOL_GRADIENT = `${SPATIAL}.MaxPoolGradient`;

/** 1 for every positive normal number and 0 for the rest, in one pass, where comparing and casting take two. */
function positiveMask(graph: Rewriter, x: Value): Value {
  return graph.emit('HardSigmoid', [x], x.shape, { attributes: { alpha: { float: FLOAT_MAX }, beta: { float: 0 } } });
}

/** A mask is read from the ReLU's output, which the backward pass keeps anyway. */
export function maskFromOutputs(): Rule {
  const rectified = new Map<Value | undefined, Value>();
  return ({ op, inputs: [input], outputs: [output] }, graph) => {
    if (op === 'Relu') rectified.set(input, output);
    const found = op === 'Cast' && output.dtype === 'float32' ? match(graph, input, ['Greater', 'x', 0]) : undefined;
    if (found?.x.dtype !== 'float32' || !sameShape(found.x.shape, output.shape)) return undefined;
    return positiveMask(graph, rectified.get(found.x) ?? found.x);
  };
}

/** Only maxima get a gradient, so the mask of the pooled image says the same as that of the whole one. */
const maskPooled: Rule = (node, graph) => {
  if (node.op !== 'Mul') return undefined;
  for (const [gradient, mask] of [node.inputs, node.inputs.toReversed()]) {
    const [unpool, masking] = [graph.soleProducer(gradient, MAX_POOL_GRADIENT), graph.producer(mask, 'HardSigmoid')];
    if (!unpool || !masking || masking.inputs[0] !== unpool.inputs[1]) continue;
    const [pooledGradient, image, maxima] = operandsOf(unpool);
    return graph.repeat(unpool, [
      graph.map('Mul', pooledGradient, graph.repeat(masking, [maxima], maxima.shape)),
      image,
      maxima,
    ]);
  }
  return undefined;
};

/** Unpooling only moves gradients about within a channel, so a bias's gradient can be summed before it. */
const sumPooled: Rule = (node, graph) => {
  const unpool = node.op === 'ReduceSum' ? graph.producer(node.inputs[0], MAX_POOL_GRADIENT) : undefined;
  if (!unpool) return undefined;
  const axes = numbersIn(node.inputs[1]);
  const coversArea = unpool.outputs[0].shape.slice(1, -1).every((_, axis) => axes.includes(axis + 1));
  return coversArea ? graph.repeat(node, node.inputs.with(0, unpool.inputs[0])) : undefined;
};

export const workBeforeUnpooling = passOf(maskPooled, sumPooled);
