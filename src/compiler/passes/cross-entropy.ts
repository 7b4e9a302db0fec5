import { match, numberIn, type Pattern } from '../../plan/pattern.ts';
import type { Value } from '../../plan/plan.ts';
import { passOf, type Rewriter } from '../../plan/rewrite.ts';

/** Up to this lower bound, clipping changes the gradient only by rounding error, except where it zeroes it. */
const MAX_CLIP_FLOOR = 1e-6;

function clipGradient(input: Pattern, gradient: Pattern): Pattern {
  return ['Where', ['And', ['GreaterOrEqual', input, 'floor'], ['LessOrEqual', input, 'ceiling']], gradient, 0];
}

/** tfjs's cross-entropy divides `clipped` by its sum, clips that and takes the log. These match its gradient. */
const LOG_GRADIENT: Pattern = clipGradient('normalised', [
  'Div',
  'upstream',
  ['Clip', ['Div:normalised', 'clipped', 'total']],
]);
const NORMALISATION_GRADIENT: Pattern = [
  'Add',
  ['Div', 'logGradient', ['ReduceSum:total', 'clipped']],
  ['Neg', ['Div', ['Reshape', ['ReduceSum', ['Mul', 'logGradient', 'clipped']]], ['Mul', 'total', 'total']]],
];

/** The axis of a `ReduceSum` over exactly one axis. */
function summedAxis(graph: Rewriter, sum: Value): number | undefined {
  const axes = graph.producer(sum, 'ReduceSum')?.attributes.axes;
  return axes?.length === 1 ? axes[0] : undefined;
}

/** The gradient of the loss with respect to log p, if `gradient` is that of a cross-entropy with respect to p. */
function logProbabilityGradient(graph: Rewriter, gradient: Value, p: Value, axis: number): Value | undefined {
  // The sparse cross-entropy starts with an additional clip.
  const outer = match(graph, gradient, clipGradient('p', 'inner'), { p });
  const normalisation = match(graph, outer?.inner ?? gradient, NORMALISATION_GRADIENT);
  if (!normalisation || summedAxis(graph, normalisation.total) !== axis) return undefined;
  const found = match(graph, normalisation.logGradient, LOG_GRADIENT, normalisation);
  if (!found || !match(graph, found.clipped, outer ? ['Clip', 'p'] : 'p', { p })) return undefined;
  const isNegligible = ({ floor, ceiling }: Record<string, Value>): boolean =>
    (numberIn(floor) ?? 1) <= MAX_CLIP_FLOOR && (numberIn(ceiling) ?? 0) >= 1 - MAX_CLIP_FLOOR;
  if (!isNegligible(found) || (outer && !isNegligible(outer))) return undefined;
  return graph.map('Mul', found.upstream, graph.cast(graph.map('GreaterOrEqual', p, found.floor), 'float32'));
}

/** Computes the gradient of the logits directly. As in tfjs, a clipped probability gets no gradient. */
export const fuseSoftmaxCrossEntropy = passOf((node, graph) => {
  if (node.op !== 'Sub') return undefined;
  const [weighted, correction] = node.inputs;
  const outer = match(graph, correction, ['Mul', ['ReduceSum:sum', 'weighted'], ['Softmax:p']], { weighted });
  const found = outer && match(graph, weighted, ['Mul', 'gradient', 'p'], outer);
  if (!found) return undefined;
  const axis = summedAxis(graph, found.sum);
  if (axis === undefined || graph.producer(found.p, 'Softmax')?.attributes.axis !== axis) return undefined;
  const direct = logProbabilityGradient(graph, found.gradient, found.p, axis);
  return direct && graph.map('Sub', direct, graph.map('Mul', found.p, graph.reduce('ReduceSum', direct, [axis], true)));
});
