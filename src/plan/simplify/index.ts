/** The clean-up passes, which both the compiler and the back ends run after their own. */
import type { MixedPlan } from '../plan.ts';
import { rewrite } from '../rewrite.ts';
import { deferBroadcasts } from './broadcasts.ts';
import { foldConstants } from './constants.ts';
import { removeReshapes } from './reshapes.ts';
import { shareSubexpressions } from './subexpressions.ts';

export const simplifications = { removeReshapes, foldConstants, shareSubexpressions, deferBroadcasts };

export function simplify<P extends MixedPlan>(plan: P, use: Partial<typeof simplifications> = simplifications): P {
  return rewrite(plan, use.removeReshapes, use.foldConstants, use.deferBroadcasts, use.shareSubexpressions);
}
