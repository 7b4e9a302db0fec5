import { z } from 'zod';
import { add, mul, perStep, sub } from '../expression.ts';
import { defineOptimizer, Optimizer, type OptimizerOptions } from '../optimizer.ts';
import { decayRate, defaultFalse, descend, nonNegative, withWeightDecay } from '../rules.ts';

export interface SGDOptions extends OptimizerOptions {
  momentum?: number;
  /** From the second step on, the gradient is scaled by `1 - dampening` as it enters the velocity. Default 0. */
  dampening?: number;
  nesterov?: boolean;
}

/** Stochastic gradient descent, with optional momentum. */
export class SGD extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'SGD',
    defaults: { learningRate: 1e-3 },
    options: { momentum: decayRate.default(0), dampening: nonNegative.max(1).default(0), nesterov: defaultFalse },
    update: ({ weightDecay, momentum, dampening, nesterov }, values) => {
      const g = withWeightDecay(values, weightDecay);
      if (momentum === 0) return { w: descend(values.w, g), state: [] };
      const share = dampening === 0 ? 1 : perStep(({ t }) => (t === 1 ? 1 : 1 - dampening));
      const velocity = add(mul(values.state[0], momentum), mul(g, share));
      return { w: descend(values.w, nesterov ? add(g, mul(velocity, momentum)) : velocity), state: [velocity] };
    },
  });

  constructor(options: SGDOptions = {}) {
    super(SGD.definition, options);
    if (options.nesterov && (!options.momentum || options.dampening)) {
      throw new RangeError('SGD with nesterov needs a momentum above 0, such as 0.9, and no dampening.');
    }
  }
}

export interface LARSOptions extends OptimizerOptions {
  momentum?: number;
  /** The trust coefficient, above 0 and at most 1. Default 1. */
  trust?: number;
}

/** SGD with momentum for large batches: each weight tensor's step is proportional to its norm. */
export class LARS extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'LARS',
    defaults: { learningRate: 1e-3, weightDecay: 5e-4 },
    options: { momentum: decayRate.default(0.5), trust: z.number().gt(0).max(1).default(1) },
    update: ({ weightDecay, momentum, trust }, values) => {
      const size = perStep(({ rate, norms: [weight, gradient] }) =>
        weight > 0 && gradient > 0 ? (rate * trust * weight) / (gradient + weightDecay * weight) : rate,
      );
      const velocity = add(mul(values.state[0], momentum), mul(withWeightDecay(values, weightDecay), size));
      return { w: sub(values.w, velocity), state: [velocity], norms: [values.w, values.g] };
    },
  });

  constructor(options: LARSOptions = {}) {
    super(LARS.definition, options);
  }
}
