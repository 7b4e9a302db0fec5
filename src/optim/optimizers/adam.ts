import { z } from 'zod';
import { absolute, add, average, div, type Formula, max, mul, perStep, sqrt, square, sub } from '../expression.ts';
import { defineOptimizer, Optimizer, type OptimizerOptions } from '../optimizer.ts';
import { decayRate, descend, epsilon, withWeightDecay } from '../rules.ts';

const MOMENTS = { beta1: decayRate.default(0.9), beta2: decayRate.default(0.999), epsilon: epsilon.default(1e-8) };

/** Adam's step is `direction` times `correction(t)`: both bias corrections are moved into scalars. */
function moments(
  { beta1, beta2, epsilon }: Record<keyof typeof MOMENTS, number>,
  g: Formula,
  [mean, meanSquare]: readonly Formula[],
  biasCorrection = true,
): { direction: Formula; correction: (t: number) => number; state: Formula[] } {
  const biasFactor = (beta: number, t: number): number => (biasCorrection ? 1 - beta ** t : 1);
  const m = average(mean, g, beta1);
  const v = average(meanSquare, square(g), beta2);
  const floor = perStep(({ t }) => epsilon * Math.sqrt(biasFactor(beta2, t)));
  return {
    direction: div(m, add(sqrt(v), floor)),
    correction: (t) => Math.sqrt(biasFactor(beta2, t)) / biasFactor(beta1, t),
    state: [m, v],
  };
}

export interface AdamOptions extends OptimizerOptions {
  beta1?: number;
  beta2?: number;
  epsilon?: number;
}

/** Adam, as in tfjs and PyTorch. Its `weightDecay` is added to the gradient; `AdamW` keeps the two apart. */
export class Adam extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'Adam',
    defaults: { learningRate: 1e-3 },
    options: MOMENTS,
    update: (settings, values) => {
      const g = withWeightDecay(values, settings.weightDecay);
      const { direction, correction, state } = moments(settings, g, values.state);
      const size = perStep((step) => step.rate * correction(step.t));
      return { w: descend(values.w, direction, size), state };
    },
  });

  constructor(options: AdamOptions = {}) {
    super(Adam.definition, options);
  }
}

export interface AdamWOptions extends AdamOptions {
  /** Default true. BERT's optimizer has none. */
  biasCorrection?: boolean;
}

/** Adam with decoupled weight decay, 0.01 by default. */
export class AdamW extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'AdamW',
    defaults: { learningRate: 1e-3, weightDecay: 0.01 },
    options: { ...MOMENTS, biasCorrection: z.boolean().default(true) },
    update: (settings, values) => {
      const { direction, correction, state } = moments(settings, values.g, values.state, settings.biasCorrection);
      const size = perStep((step) => step.rate * correction(step.t));
      const decay = settings.weightDecay === 0 ? 0 : perStep((step) => step.rate * settings.weightDecay);
      return { w: sub(values.w, add(mul(direction, size), mul(values.w, decay))), state };
    },
  });

  constructor(options: AdamWOptions = {}) {
    super(AdamW.definition, options);
  }
}

/** Adam with a decaying maximum in place of the root mean square. */
export class Adamax extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'Adamax',
    defaults: { learningRate: 2e-3 },
    options: MOMENTS,
    update: ({ weightDecay, beta1, beta2, epsilon }, values) => {
      const g = withWeightDecay(values, weightDecay);
      const m = average(values.state[0], g, beta1);
      const peak = max(add(absolute(g), epsilon), mul(values.state[1], beta2));
      const size = perStep((step) => step.rate / (1 - beta1 ** step.t));
      return { w: descend(values.w, div(m, peak), size), state: [m, peak] };
    },
  });

  constructor(options: AdamOptions = {}) {
    super(Adamax.definition, options);
  }
}

/** AdamW for large batches: each weight tensor's step is proportional to its norm. */
export class LAMB extends Optimizer {
  /** @internal */
  static readonly definition = defineOptimizer({
    name: 'LAMB',
    defaults: { learningRate: 1e-3, weightDecay: 0.01 },
    options: { ...MOMENTS, epsilon: epsilon.default(1e-6) },
    update: (settings, { w, g, state: oldState }) => {
      const { direction, correction, state } = moments(settings, g, oldState);
      const corrected = perStep(({ t }) => correction(t));
      const change = add(mul(direction, corrected), mul(w, settings.weightDecay));
      const size = perStep(({ rate, norms: [weight, step] }) =>
        weight > 0 && step > 0 ? (rate * weight) / step : rate,
      );
      return { w: descend(w, change, size), state, norms: [w, change] };
    },
  });

  constructor(options: AdamOptions = {}) {
    super(LAMB.definition, options);
  }
}
