/** Optimizers that scale each weight's step by the magnitude of its earlier gradients. */

import { z } from 'zod';
import { add, average, clamped, div, less, max, mul, perStep, power, sqrt, square, sub, where } from '../expression.ts';
import { defineOptimizer, Optimizer, type OptimizerOptions } from '../optimizer.ts';
import { decayRate, defaultFalse, descend, epsilon, nonNegative, rate, withWeightDecay } from '../rules.ts';

export interface AdagradOptions extends OptimizerOptions {
  initialAccumulator?: number;
  epsilon?: number;
}

/** Divides each gradient by the root of the sum of its squares so far. */
export class Adagrad extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'Adagrad',
    defaults: { learningRate: 1e-3 },
    options: { initialAccumulator: nonNegative.default(0), epsilon: epsilon.default(1e-10) },
    update: ({ weightDecay, initialAccumulator, epsilon }, values) => {
      const g = withWeightDecay(values, weightDecay);
      const squares = add(values.state[0], square(g));
      return { w: descend(values.w, div(g, add(sqrt(add(squares, initialAccumulator)), epsilon))), state: [squares] };
    },
  });

  constructor(options: AdagradOptions = {}) {
    super(Adagrad.definition, options);
  }
}

export interface AdadeltaOptions extends OptimizerOptions {
  rho?: number;
  epsilon?: number;
}

/** Scales each gradient by the ratio of recent steps to recent gradients. The default learning rate is 1. */
export class Adadelta extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'Adadelta',
    defaults: { learningRate: 1 },
    options: { rho: decayRate.default(0.9), epsilon: epsilon.default(1e-10) },
    update: ({ weightDecay, rho, epsilon }, values) => {
      const g = withWeightDecay(values, weightDecay);
      const [gradients, deltas] = values.state;
      const meanSquare = average(gradients, square(g), rho);
      const delta = mul(g, sqrt(div(add(deltas, epsilon), add(meanSquare, epsilon))));
      return { w: descend(values.w, delta), state: [meanSquare, average(deltas, square(delta), rho)] };
    },
  });

  constructor(options: AdadeltaOptions = {}) {
    super(Adadelta.definition, options);
  }
}

export interface RMSpropOptions extends OptimizerOptions {
  rho?: number;
  momentum?: number;
  /** Divide by the standard deviation of the gradient, and not by its root mean square. */
  centered?: boolean;
  epsilon?: number;
  /** Add `epsilon` before taking the root, as tfjs does. */
  epsilonInRoot?: boolean;
}

/** Divides each gradient by its recent root mean square. */
export class RMSprop extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'RMSprop',
    defaults: { learningRate: 1e-2 },
    options: {
      rho: decayRate.default(0.99),
      momentum: decayRate.default(0),
      centered: defaultFalse,
      epsilon: epsilon.default(1e-8),
      epsilonInRoot: defaultFalse,
    },
    update: ({ weightDecay, rho, momentum, centered, epsilon, epsilonInRoot }, values) => {
      const g = withWeightDecay(values, weightDecay);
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
  });

  constructor(options: RMSpropOptions = {}) {
    super(RMSprop.definition, options);
  }
}

export interface FtrlOptions extends OptimizerOptions {
  /** At most 0. Default -0.5. */
  learningRatePower?: number;
  initialAccumulator?: number;
  l1?: number;
  l2?: number;
  l2Shrinkage?: number;
}

/** Follow the regularised leader: with `l1`, it drives the weights of a wide linear model to exact zeros. */
export class Ftrl extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'Ftrl',
    defaults: { learningRate: 1e-3 },
    options: {
      learningRatePower: z.number().max(0).default(-0.5),
      initialAccumulator: nonNegative.default(0.1),
      l1: nonNegative.default(0),
      l2: nonNegative.default(0),
      l2Shrinkage: nonNegative.default(0),
    },
    update: ({ weightDecay, learningRatePower, initialAccumulator, l1, l2, l2Shrinkage }, values) => {
      const g = withWeightDecay(values, weightDecay + 2 * l2Shrinkage);
      const [oldSquares, oldLinear] = values.state;
      const squares = add(oldSquares, square(g));
      const [before, after] = [oldSquares, squares].map((sum) =>
        power(add(sum, initialAccumulator), -learningRatePower),
      );
      // A schedule may start or end at a rate of zero, which leaves the weight alone.
      const perRate = perStep((step) => (step.rate > 0 ? 1 / step.rate : 0));
      const linear = add(oldLinear, sub(g, mul(mul(sub(after, before), perRate), values.w)));
      const solved = div(sub(clamped(linear, -l1, l1), linear), max(add(mul(after, perRate), 2 * l2), 1e-30));
      return { w: where(less(0, rate), solved, values.w), state: [squares, linear] };
    },
  });

  constructor(options: FtrlOptions = {}) {
    super(Ftrl.definition, options);
  }
}
