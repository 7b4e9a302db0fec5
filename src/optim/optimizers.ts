/** The public optimizers: their options, defaults and ranges. The arithmetic is in recipes.ts. */
import { z } from 'zod';
import { checkOptions } from '../options/check.ts';
import { Optimizer, type OptimizerOptions } from './optimizer.ts';
import { scheduleOption } from './schedules.ts';
import type { CommonSettings, NamePattern } from './spec.ts';

const nonNegative = z.number().min(0);
const decayRate = z.number().min(0).lt(1);
// Anything smaller can round to zero in float32, and a weight without a gradient would become 0 / 0.
const epsilon = z.number().min(1e-30);
const off = z.boolean().default(false);

const pattern = z.union([z.string().min(1), z.instanceof(RegExp)]);
const asJson = (value: string | RegExp): NamePattern =>
  typeof value === 'string' ? value : { source: value.source, flags: value.flags };

const group = z.strictObject({
  match: z.union([pattern, z.array(pattern).min(1)]).transform((match) => [match].flat().map(asJson)),
  learningRate: nonNegative.optional(),
  weightDecay: nonNegative.optional(),
  frozen: z.boolean().optional(),
});

function settings<Shape extends z.ZodRawShape>(
  subject: string,
  options: unknown,
  defaults: { learningRate: number; weightDecay?: number },
  own: Shape,
): CommonSettings & z.output<z.ZodObject<Shape>> {
  if (typeof options === 'number') {
    throw new TypeError(`${subject} takes its options by name: new ${subject}({ learningRate: ${options} }).`);
  }
  const schema = z.strictObject({
    learningRate: nonNegative.default(defaults.learningRate),
    weightDecay: nonNegative.default(defaults.weightDecay ?? 0),
    schedule: scheduleOption.optional(),
    referenceBatchSize: z.number().int().min(1).optional(),
    groups: z.array(group).optional(),
    lazy: z.boolean().optional(),
    ...own,
  });
  return checkOptions(subject, schema, options) as CommonSettings & z.output<z.ZodObject<Shape>>;
}

const MOMENTS = { beta1: decayRate.default(0.9), beta2: decayRate.default(0.999), epsilon: epsilon.default(1e-8) };

export interface SGDOptions extends OptimizerOptions {
  momentum?: number;
  /** The share of each gradient after the first that is left out of the velocity. Default 0. */
  dampening?: number;
  nesterov?: boolean;
}

/** Stochastic gradient descent, with optional momentum. */
export class SGD extends Optimizer {
  constructor(options: SGDOptions = {}) {
    const own = { momentum: decayRate.default(0), dampening: nonNegative.max(1).default(0), nesterov: off };
    const checked = settings('SGD', options, { learningRate: 1e-3 }, own);
    if (checked.nesterov && (checked.momentum === 0 || checked.dampening !== 0)) {
      throw new RangeError('SGD with nesterov needs a momentum above 0, such as 0.9, and no dampening.');
    }
    super({ name: 'sgd', ...checked });
  }
}

export interface AdamOptions extends OptimizerOptions {
  beta1?: number;
  beta2?: number;
  epsilon?: number;
}

/** Adam, as in tfjs and PyTorch. Its `weightDecay` is added to the gradient; `AdamW` keeps the two apart. */
export class Adam extends Optimizer {
  constructor(options: AdamOptions = {}) {
    super({ name: 'adam', ...settings('Adam', options, { learningRate: 1e-3 }, MOMENTS) });
  }
}

export interface AdamWOptions extends AdamOptions {
  /** Default true. BERT's optimizer has none. */
  biasCorrection?: boolean;
}

/** Adam with decoupled weight decay, 0.01 by default. */
export class AdamW extends Optimizer {
  constructor(options: AdamWOptions = {}) {
    const own = { ...MOMENTS, biasCorrection: z.boolean().default(true) };
    super({ name: 'adamw', ...settings('AdamW', options, { learningRate: 1e-3, weightDecay: 0.01 }, own) });
  }
}

export interface AdagradOptions extends OptimizerOptions {
  initialAccumulator?: number;
  epsilon?: number;
}

/** Divides each gradient by the root of the sum of its squares so far. */
export class Adagrad extends Optimizer {
  constructor(options: AdagradOptions = {}) {
    const own = { initialAccumulator: nonNegative.default(0), epsilon: epsilon.default(1e-10) };
    super({ name: 'adagrad', ...settings('Adagrad', options, { learningRate: 1e-3 }, own) });
  }
}

export interface AdadeltaOptions extends OptimizerOptions {
  rho?: number;
  epsilon?: number;
}

/** Sizes each step by the recent steps over the recent gradients. Its rate is 1 by default. */
export class Adadelta extends Optimizer {
  constructor(options: AdadeltaOptions = {}) {
    const own = { rho: decayRate.default(0.9), epsilon: epsilon.default(1e-10) };
    super({ name: 'adadelta', ...settings('Adadelta', options, { learningRate: 1 }, own) });
  }
}

/** Adam with a decaying maximum in place of the root mean square. */
export class Adamax extends Optimizer {
  constructor(options: AdamOptions = {}) {
    super({ name: 'adamax', ...settings('Adamax', options, { learningRate: 2e-3 }, MOMENTS) });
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
  constructor(options: RMSpropOptions = {}) {
    const own = {
      rho: decayRate.default(0.99),
      momentum: decayRate.default(0),
      centered: off,
      epsilon: epsilon.default(1e-8),
      epsilonInRoot: off,
    };
    super({ name: 'rmsprop', ...settings('RMSprop', options, { learningRate: 1e-2 }, own) });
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
  constructor(options: FtrlOptions = {}) {
    const own = {
      learningRatePower: z.number().max(0).default(-0.5),
      initialAccumulator: nonNegative.default(0.1),
      l1: nonNegative.default(0),
      l2: nonNegative.default(0),
      l2Shrinkage: nonNegative.default(0),
    };
    super({ name: 'ftrl', ...settings('Ftrl', options, { learningRate: 1e-3 }, own) });
  }
}

export interface LARSOptions extends OptimizerOptions {
  momentum?: number;
  /** The trust coefficient, above 0 and at most 1. Default 1. */
  trust?: number;
}

/** SGD with momentum for large batches: each weight tensor's step is in proportion to its norm. */
export class LARS extends Optimizer {
  constructor(options: LARSOptions = {}) {
    const own = { momentum: decayRate.default(0.5), trust: z.number().gt(0).max(1).default(1) };
    super({ name: 'lars', ...settings('LARS', options, { learningRate: 1e-3, weightDecay: 5e-4 }, own) });
  }
}

/** AdamW for large batches: each weight tensor's step is in proportion to its norm. */
export class LAMB extends Optimizer {
  constructor(options: AdamOptions = {}) {
    const own = { ...MOMENTS, epsilon: epsilon.default(1e-6) };
    super({ name: 'lamb', ...settings('LAMB', options, { learningRate: 1e-3, weightDecay: 0.01 }, own) });
  }
}
