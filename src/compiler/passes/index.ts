/**
 * Passes rewrite a plan into a faster one that computes the same, up to rounding. Each also removes dead values, such
 * as the gradients of inputs and of frozen weights. docs/performance.md says what each pass gains.
 */
import type { Plan } from '../../plan/plan.ts';
import { rewrite } from '../../plan/rewrite.ts';
import { simplifications, simplify } from '../../plan/simplify/index.ts';
import { rollLoops } from '../loops/roll.ts';
import { fuseSoftmaxCrossEntropy } from './cross-entropy.ts';
import { recomputeDeviations } from './deviations.ts';
import { fuseBias, joinGradientSums, joinSharedProducts } from './products.ts';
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
  // Until this point a loop's step is part of the main plan, so the passes above have optimised loop bodies too.
  const rolled = rollLoops(simplify(rewrite(fused, use.fuseBias), use));
  return rewrite(simplify(use.joinSharedProducts?.(rolled) ?? rolled, use), use.recomputeDeviations);
}
