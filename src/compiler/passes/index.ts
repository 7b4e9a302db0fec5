/**
 * Passes rewrite a plan into one that computes the same, up to rounding, in less time. Each drops the values that
 * nothing reads, which is how the gradients of inputs and of frozen weights go. docs/performance.md says what each gains.
 */
import type { Plan } from '../plan.ts';
import { SPATIAL } from '../spatial.ts';
import { deferBroadcasts } from './broadcasts.ts';
import { foldConstants } from './constants.ts';
import { fuseSoftmaxCrossEntropy } from './cross-entropy.ts';
import { blocked } from './layout/blocked.ts';
import { fuseIntoConvolutions } from './layout/fusion.ts';
import { applyLayout } from './layout/layout.ts';
import { planar } from './layout/planar.ts';
import { fuseBias, sumsAsProducts, transposeOnce } from './products.ts';
import { joinGradientSums, joinSharedProducts } from './recurrence.ts';
import { maskFromOutputs, workBeforeUnpooling } from './relu.ts';
import { removeReshapes } from './reshapes.ts';
import type { Pass } from './rewrite.ts';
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
  sumsAsProducts,
  transposeOnce,
} satisfies Record<string, Pass>;

export type Passes = Partial<typeof passes>;

/** One rule's result can open the way for another's. Plans settle in a few rounds; this only bounds the work. */
const MOST_ROUNDS = 12;

function run(plan: Plan, list: readonly (Pass | undefined)[]): Plan {
  return list.reduce((current, pass) => pass?.(current) ?? current, plan);
}

function settle(plan: Plan, list: readonly (Pass | undefined)[]): Plan {
  let current = plan;
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const next = run(current, list);
    if (next === current) break;
    current = next;
  }
  return current;
}

function simplify(plan: Plan, use: Passes): Plan {
  return settle(plan, [use.removeReshapes, use.foldConstants, use.shareSubexpressions, use.deferBroadcasts]);
}

/** The rewrites that suit every processor. `use` leaves passes out, to measure or test them. */
export function optimise(plan: Plan, use: Passes = passes): Plan {
  const masked = run(simplify(plan, use), [use.fuseSoftmaxCrossEntropy, use.maskFromOutputs, use.workBeforeUnpooling]);
  return simplify(run(masked, [use.joinGradientSums, use.fuseBias, use.joinSharedProducts, use.transposeOnce]), use);
}

export function hasSpatialNodes({ nodes }: Plan): boolean {
  return nodes.some(({ domain }) => domain === SPATIAL);
}

/**
 * Leaves only operators that ONNX Runtime has: standard ones, or with `blockSize` also the faster ones for
 * processors whose vector registers hold that many floats.
 */
export function specialise(plan: Plan, blockSize?: number, use: Passes = passes): Plan {
  if (!hasSpatialNodes(plan)) return run(plan, [use.sumsAsProducts, use.removeReshapes, use.shareSubexpressions]);
  const expanded = applyLayout(blockSize ? applyLayout(plan, blocked(blockSize)) : plan, planar);
  return simplify(run(simplify(expanded, use), [use.fuseIntoConvolutions, use.sumsAsProducts]), use);
}
