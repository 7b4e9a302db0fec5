/** Rewrites a plan for ONNX Runtime. docs/performance.md says what each pass gains. */

import { placeAfter, scalar } from '../../plan/builder.ts';
import { withBodies } from '../../plan/loops.ts';
import { SPATIAL } from '../../plan/operators.ts';
import { isOneOf, type MixedPlan, type Plan, sizeOf } from '../../plan/plan.ts';
import { passOf, rewrite } from '../../plan/rewrite.ts';
import { simplifications, simplify } from '../../plan/simplify/index.ts';
import { fuseIntoConvolutions } from './layout/fusion.ts';
import { inLayout } from './layout/layout.ts';
import { nchwc } from './layout/nchwc.ts';
import { planar } from './layout/planar.ts';
import { unrollLoops } from './unroll.ts';

const PANEL_WIDTH = 128;

/** ONNX Runtime transposes a left operand again for each panel of the right one. Doing it once is cheaper. */
const transposeOnce = passOf((node, graph) => {
  if (node.op !== 'Gemm' || !node.attributes.transposeA || node.outputs[0].shape[1] <= PANEL_WIDTH) return undefined;
  const [left, ...others] = node.inputs;
  return graph.repeat(node, [graph.transpose(left, [1, 0]), ...others], undefined, {
    ...node.attributes,
    transposeA: false,
  });
});

/** A sum over the leading axes, as a bias's gradient is, becomes a product with a row of ones. */
const sumsAsProducts = passOf((node, graph) => {
  if (node.op !== 'ReduceSum') return undefined;
  const [input] = node.inputs;
  const { axes } = node.attributes;
  const [height, width] = [input.shape.slice(0, axes.length), input.shape.slice(axes.length)].map(sizeOf);
  if (input.dtype !== 'float32' || axes.some((axis, index) => axis !== index) || !height || !(width > 1))
    return undefined;
  const sums = graph.gemm(graph.expand(scalar(1), [1, height]), graph.reshape(input, [height, width]));
  return graph.reshape(sums, node.outputs[0].shape);
});

/** ONNX counts a negative id from the end and rejects one that is too large, so such ids are clamped and add zeros. */
const scatterSegmentSums = passOf((node, graph) => {
  if (node.op !== 'SegmentSum') return undefined;
  const [rows, ids] = node.inputs;
  const [{ shape, dtype }] = node.outputs;
  const wanted = graph.reshape(ids, [...ids.shape, 1]);
  const last = graph.map('Sub', graph.indexOf(placeAfter(shape[0])), 1);
  const nearest = graph.map('Min', graph.map('Max', wanted, 0), last);
  const kept = graph.map('Where', graph.map('Equal', wanted, nearest), rows, 0);
  const inputs = [graph.expand(scalar(0, dtype), shape), graph.expand(nearest, rows.shape), kept];
  return graph.emit('onnx.ScatterElements', inputs, shape, { axis: 0, reduction: 'add' });
});

export const onnxPasses = { ...simplifications, fuseIntoConvolutions, sumsAsProducts, transposeOnce };

export type OnnxPasses = Partial<typeof onnxPasses>;

/** A graph cannot wait for other executors, so each normalises by the statistics of its own rows. */
const keepSumsLocal = passOf(({ op, inputs }) => (op === 'SumAcross' ? inputs : undefined));

export function hasSpatialNodes({ nodes }: Plan): boolean {
  return withBodies(nodes).some((node) => isOneOf(node, SPATIAL));
}

/**
 * Rewrites the plan to nodes that translate to standard ONNX operators, and with `packSize` to NCHWc operators too.
 * Tests and benchmarks disable passes through `use`.
 */
export function specialise(plan: Plan, packSize?: number, use: OnnxPasses = onnxPasses): MixedPlan {
  let expanded: MixedPlan = rewrite(rewrite(plan, unrollLoops), keepSumsLocal, use.shareSubexpressions);
  if (hasSpatialNodes(plan)) {
    if (packSize) expanded = rewrite(expanded, inLayout(nchwc(packSize)));
    expanded = rewrite(expanded, inLayout(planar));
    expanded = rewrite(simplify(expanded, use), use.fuseIntoConvolutions);
  }
  return rewrite(
    expanded,
    scatterSegmentSums,
    use.sumsAsProducts,
    use.transposeOnce,
    use.removeReshapes,
    use.shareSubexpressions,
  );
}
