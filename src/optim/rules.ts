/**
 * Helpers for update rules. A rule is arithmetic on one weight, its gradient and its state. All state starts at zero,
 * so saved state can be sliced anywhere and a new weight needs no set-up. The updater sums, clips and slices.
 */
import { z } from 'zod';
import { add, type Formula, mul, perStep, sub } from './expression.ts';

export interface RuleInputs {
  readonly w: Formula;
  /** The summed and clipped gradient. */
  readonly g: Formula;
  readonly state: readonly Formula[];
}

export interface Update {
  readonly w: Formula;
  readonly state: readonly Formula[];
  /** Expressions whose norms over the whole weight are computed before the update, and passed to its scalars. */
  readonly norms?: readonly Formula[];
}

/** The most state arrays that a rule may use. */
export const MAX_SLOTS = 4;

export const rate = perStep((step) => step.rate);
export const descend = (w: Formula, direction: Formula, by: Formula = rate): Formula => sub(w, mul(direction, by));
export const withWeightDecay = ({ g, w }: RuleInputs, weightDecay: number): Formula => add(g, mul(w, weightDecay));

export const nonNegative = z.number().min(0);
export const decayRate = z.number().min(0).lt(1);
// Anything smaller can round to zero in float32, and a weight without a gradient would become 0 / 0.
export const epsilon = z.number().min(1e-30);
export const defaultFalse = z.boolean().default(false);
