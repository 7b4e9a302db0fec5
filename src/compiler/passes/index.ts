/**
 * Passes rewrite a plan into one that computes the same, up to rounding, in less time. Each drops the values that
 * nothing reads, which is how the gradients of inputs and of frozen weights go. docs/performance.md says what each gains.
 */
import type { Plan } from '../../plan/plan.ts';
import { SPATIAL } from '../spatial.ts';
import { deferBroadcasts } from './broadcasts.ts';
import { foldConstants } from './constants.ts';
import { fuseSoftmaxCrossEntropy } from './cross-entropy.ts';
import { blocked } from './layout/blocked.ts';
import { fuseIntoConvolutions } from './layout/fusion.ts';
import { inLayout } from './layout/layout.ts';
import { planar } from './layout/planar.ts';
import { skipPooledZeros } from './layout/pooled.ts';
import { fuseBias, sumsAsProducts, transposeOnce } from './products.ts';
import { joinGradientSums, joinSharedProducts } from './recurrence.ts';
import { maskFromOutputs, workBeforeUnpooling } from './relu.ts';
import { removeReshapes } from './reshapes.ts';
import { rewrite } from './rewrite.ts';
import { shareSubexpressions } from './subexpressions.ts';

export const passes = {
  removeReshapes,
  foldConstants,
  shareSubexpressions,
  deferBroadcasts,
  fuseSoftmaxCrossEntropy,
  maskFromOutputs,
  workBeforeUnpooling,
  joinGradientSums,
  fuseBias,
  joinSharedProducts,
  fuseIntoConvolutions,
  skipPooledZeros,
  sumsAsProducts,
  transposeOnce,
};

export type Passes = Partial<typeof passes>;

function simplify(plan: Plan, use: Passes): Plan {
  return rewrite(plan, use.removeReshapes, use.foldConstants, use.deferBroadcasts, use.shareSubexpressions);
}

/** The rewrites that suit every processor. `use` leaves passes out, to measure or test them. */
export function optimise(plan: Plan, use: Passes = passes): Plan {
  const simple = simplify(plan, use);
  const fused = rewrite(
    simple,
    use.fuseSoftmaxCrossEntropy,
    use.maskFromOutputs,
    use.workBeforeUnpooling,
    use.joinGradientSums,
  );
  const biased = rewrite(fused, use.fuseBias);
  return simplify(use.joinSharedProducts?.(biased) ?? biased, use);
}

export function hasSpatialNodes({ nodes }: Plan): boolean {
  return nodes.some(({ domain }) => domain === SPATIAL);
}

/**
 * Leaves only operators that ONNX Runtime has: standard ones, or with `blockSize` also the faster ones for
 * processors whose vector registers hold that many floats, and the runtime's own kernels.
 */
export function specialise(plan: Plan, blockSize?: number, use: Passes = passes): Plan {
  let expanded = plan;
  if (hasSpatialNodes(plan)) {
    if (blockSize) {
      const dense = blocked(blockSize);
      expanded = rewrite(expanded, inLayout(use.skipPooledZeros?.(dense, blockSize) ?? dense));
    }
    expanded = rewrite(expanded, inLayout(planar));
    expanded = rewrite(simplify(expanded, use), use.fuseIntoConvolutions);
  }
  return rewrite(expanded, use.sumsAsProducts, use.transposeOnce, use.removeReshapes, use.shareSubexpressions);
}
