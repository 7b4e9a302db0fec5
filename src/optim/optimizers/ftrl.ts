import { z } from 'zod';
import { add, clamped, div, less, max, mul, perStep, power, square, sub, where } from '../expression.ts';
import { defineOptimizer, Optimizer, type OptimizerOptions } from '../optimizer.ts';
import { nonNegative, penalised, rate } from '../rules.ts';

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
      const g = penalised(values, weightDecay + 2 * l2Shrinkage);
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
