/** Rewrites a plan for ONNX Runtime. docs/performance.md says what each pass gains. */

import { withBodies } from '../../plan/loops.ts';
import { SPATIAL } from '../../plan/operators.ts';
import { isOneOf, type MixedPlan, type Plan } from '../../plan/plan.ts';
import { passOf, rewrite } from '../../plan/rewrite.ts';
import { simplifications, simplify } from '../../plan/simplify/index.ts';
import { fuseIntoConvolutions } from './layout/fusion.ts';
import { inLayout } from './layout/layout.ts';
import { blocked } from './layout/nchwc.ts';
import { planar } from './layout/planar.ts';
import { sumsAsProducts, transposeOnce } from './products.ts';
import { scatterSegmentSums } from './segment-sums.ts';
import { unrollLoops } from './unroll.ts';

export const onnxPasses = { ...simplifications, fuseIntoConvolutions, sumsAsProducts, transposeOnce };

export type OnnxPasses = Partial<typeof onnxPasses>;

/** A graph cannot wait for other executors, so each normalises by the statistics of its own rows. */
const keepSumsLocal = passOf(({ op, inputs }) => (op === 'SumAcross' ? inputs : undefined));

export function hasSpatialNodes({ nodes }: Plan): boolean {
  return withBodies(nodes).some((node) => isOneOf(node, SPATIAL));
}

/**
 * Leaves only what translates to standard operators, or with `blockSize` also to the faster ones for processors whose
 * vector registers hold that many floats. `use` leaves passes out, to measure or test them.
 */
export function specialise(plan: Plan, blockSize?: number, use: OnnxPasses = onnxPasses): MixedPlan {
  let expanded: MixedPlan = rewrite(rewrite(plan, unrollLoops), keepSumsLocal, use.shareSubexpressions);
  if (hasSpatialNodes(plan)) {
    if (blockSize) expanded = rewrite(expanded, inLayout(blocked(blockSize)));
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
