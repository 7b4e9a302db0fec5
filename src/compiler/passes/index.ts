/**
 * Passes rewrite a plan into one that computes the same, up to rounding, in less time. Each drops the values that
 * nothing reads, which is how the gradients of inputs and of frozen weights go. docs/performance.md says what each gains.
 */
import type { Plan } from '../../plan/plan.ts';
import { rewrite } from '../../plan/rewrite.ts';
import { simplifications, simplify } from '../../plan/simplify/index.ts';
import { rollLoops } from '../loops/roll.ts';
import { fuseSoftmaxCrossEntropy } from './cross-entropy.ts';
import { recomputeDeviations } from './deviations.ts';
import { fuseBias } from './products.ts';
import { joinGradientSums, joinSharedProducts } from './recurrence.ts';
import { maskFromOutputs, workBeforeUnpooling } from './relu.ts';

export const passes = {
  ...simplifications,
  fuseSoftmaxCrossEntropy,
  maskFromOutputs,
  workBeforeUnpooling,
  joinGradientSums,
  fuseBias,
  joinSharedProducts,
  recomputeDeviations,
};

export type Passes = Partial<typeof passes>;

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
  // Until here a loop's step lies among the other nodes, so the passes above have worked on its body too.
  const rolled = rollLoops(simplify(rewrite(fused, use.fuseBias), use));
  return rewrite(simplify(use.joinSharedProducts?.(rolled) ?? rolled, use), use.recomputeDeviations);
}
