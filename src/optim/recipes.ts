/**
 * Each optimizer as arithmetic on one weight, its gradient and its state. All state starts at zero, so a saved state
 * can be cut anywhere and a new weight needs no set-up. Summing, clipping, slicing and sparse rows are the updater's.
 */
import {
  abs,
  add,
  average,
  clamp,
  div,
  type Expr,
  less,
  max,
  mul,
  pow,
  scalar,
  sqrt,
  square,
  sub,
  where,
} from './expression.ts';
import type { MomentSettings, OptimizerName, OptimizerSpec } from './spec.ts';

export interface Values {
  readonly w: Expr;
  /** The summed and clipped gradient. */
  readonly g: Expr;
  readonly state: readonly Expr[];
}

export interface Update {
  readonly w: Expr;
  readonly state: readonly Expr[];
  /** Measured over the whole weight before the update, and given to its scalars as `norms`. */
  readonly norms?: readonly Expr[];
}

/** The most state arrays that a recipe may use. */
export const MAX_SLOTS = 4;

const rate = scalar((step) => step.rate);
const descend = (w: Expr, direction: Expr, by: Expr = rate): Expr => sub(w, mul(direction, by));
const penalised = ({ g, w }: Values, weightDecay: number): Expr => add(g, mul(w, weightDecay));

/** Adam's step is `direction` times `correction(t)`: both bias corrections are moved into scalars. */
function moments(
  { beta1, beta2, epsilon }: MomentSettings,
  g: Expr,
  [mean, meanSquare]: readonly Expr[],
  biasCorrection = true,
): { direction: Expr; correction: (t: number) => number; state: Expr[] } {
  const seen = (beta: number, t: number): number => (biasCorrection ? 1 - beta ** t : 1);
  const m = average(mean, g, beta1);
  const v = average(meanSquare, square(g), beta2);
  const floor = scalar(({ t }) => epsilon * Math.sqrt(seen(beta2, t)));
  return {
    direction: div(m, add(sqrt(v), floor)),
    correction: (t) => Math.sqrt(seen(beta2, t)) / seen(beta1, t),
    state: [m, v],
  };
}

const RECIPES: { [Name in OptimizerName]: (spec: OptimizerSpec<Name>, values: Values) => Update } = {
  sgd({ weightDecay, momentum, dampening, nesterov }, values) {
    const g = penalised(values, weightDecay);
    if (momentum === 0) return { w: descend(values.w, g), state: [] };
    const share = dampening === 0 ? 1 : scalar(({ t }) => (t === 1 ? 1 : 1 - dampening));
    const velocity = add(mul(values.state[0], momentum), mul(g, share));
    return { w: descend(values.w, nesterov ? add(g, mul(velocity, momentum)) : velocity), state: [velocity] };
  },

  adam(spec, values) {
    const { direction, correction, state } = moments(spec, penalised(values, spec.weightDecay), values.state);
    const size = scalar((step) => step.rate * correction(step.t));
    return { w: descend(values.w, direction, size), state };
  },

  adamw(spec, values) {
    const { direction, correction, state } = moments(spec, values.g, values.state, spec.biasCorrection);
    const size = scalar((step) => step.rate * correction(step.t));
    const decay = spec.weightDecay === 0 ? 0 : scalar((step) => step.rate * spec.weightDecay);
    return { w: sub(values.w, add(mul(direction, size), mul(values.w, decay))), state };
  },

  adagrad({ weightDecay, initialAccumulator, epsilon }, values) {
    const g = penalised(values, weightDecay);
    const squares = add(values.state[0], square(g));
    return { w: descend(values.w, div(g, add(sqrt(add(squares, initialAccumulator)), epsilon))), state: [squares] };
  },

  adadelta({ weightDecay, rho, epsilon }, values) {
    const g = penalised(values, weightDecay);
    const [gradients, deltas] = values.state;
    const meanSquare = average(gradients, square(g), rho);
    const delta = mul(g, sqrt(div(add(deltas, epsilon), add(meanSquare, epsilon))));
    return { w: descend(values.w, delta), state: [meanSquare, average(deltas, square(delta), rho)] };
  },

  adamax({ weightDecay, beta1, beta2, epsilon }, values) {
    const g = penalised(values, weightDecay);
    const m = average(values.state[0], g, beta1);
    const peak = max(add(abs(g), epsilon), mul(values.state[1], beta2));
    const size = scalar((step) => step.rate / (1 - beta1 ** step.t));
    return { w: descend(values.w, div(m, peak), size), state: [m, peak] };
  },

  rmsprop({ weightDecay, rho, momentum, centered, epsilon, epsilonInRoot }, values) {
    const g = penalised(values, weightDecay);
    const meanSquare = average(values.state[0], square(g), rho);
    const mean = centered ? average(values.state[1], g, rho) : 0;
    const state = centered ? [meanSquare, mean] : [meanSquare];
    // Rounding can take the variance of a steady gradient just below zero.
    const spread = centered ? max(sub(meanSquare, square(mean)), 0) : meanSquare;
    const scaled = div(g, epsilonInRoot ? sqrt(add(spread, epsilon)) : add(sqrt(spread), epsilon));
    if (momentum === 0) return { w: descend(values.w, scaled), state };
    const velocity = add(mul(values.state[state.length], momentum), scaled);
    return { w: descend(values.w, velocity), state: [...state, velocity] };
  },

  ftrl({ weightDecay, learningRatePower, initialAccumulator, l1, l2, l2Shrinkage }, values) {
    const g = penalised(values, weightDecay + 2 * l2Shrinkage);
    const [oldSquares, oldLinear] = values.state;
    const squares = add(oldSquares, square(g));
    const [before, after] = [oldSquares, squares].map((sum) => pow(add(sum, initialAccumulator), -learningRatePower));
    // A schedule may start or end at a rate of zero, which leaves the weight alone.
    const perRate = scalar((step) => (step.rate > 0 ? 1 / step.rate : 0));
    const linear = add(oldLinear, sub(g, mul(mul(sub(after, before), perRate), values.w)));
    const solved = div(sub(clamp(linear, -l1, l1), linear), max(add(mul(after, perRate), 2 * l2), 1e-30));
    return { w: where(less(0, rate), solved, values.w), state: [squares, linear] };
  },

  lars({ weightDecay, momentum, trust }, values) {
    const size = scalar(({ rate, norms: [weight, gradient] }) =>
      weight > 0 && gradient > 0 ? (rate * trust * weight) / (gradient + weightDecay * weight) : rate,
    );
    const velocity = add(mul(values.state[0], momentum), mul(penalised(values, weightDecay), size));
    return { w: sub(values.w, velocity), state: [velocity], norms: [values.w, values.g] };
  },

  lamb(spec, { w, g, state: oldState }) {
    const { direction, correction, state } = moments(spec, g, oldState);
    const corrected = scalar(({ t }) => correction(t));
    const change = add(mul(direction, corrected), mul(w, spec.weightDecay));
    const size = scalar(({ rate, norms: [weight, step] }) => (weight > 0 && step > 0 ? (rate * weight) / step : rate));
    return { w: descend(w, change, size), state, norms: [w, change] };
  },
};

/** The new weight and state, in terms of the old ones. */
export function updateOf<Name extends OptimizerName>(spec: OptimizerSpec<Name>, values: Values): Update {
  return RECIPES[spec.name](spec, values);
}

/** How many state arrays the optimizer keeps, and how many norms it needs, for each weight. */
export function needsOf(spec: OptimizerSpec): { slots: number; norms: number } {
  const { state, norms = [] } = updateOf(spec, { w: 1, g: 1, state: new Array(MAX_SLOTS).fill(1) });
  return { slots: state.length, norms: norms.length };
}
