import { nearest } from '../options/nearest.ts';
import { Optimizer, type OptimizerOptions } from './optimizer.ts';
import { Adadelta, Adagrad, Adam, Adamax, AdamW, Ftrl, LAMB, LARS, RMSprop, SGD } from './optimizers.ts';
import { InverseTimeDecay, scheduleFromSpec } from './schedules.ts';
import type { OptimizerName, OptimizerSpec } from './spec.ts';

/** What is used of a `tf.Optimizer`. */
export interface TfjsOptimizer {
  getClassName(): string;
  getConfig(): object;
}

const CLASSES: Record<OptimizerName, new (options?: OptimizerOptions) => Optimizer> = {
  sgd: SGD,
  adam: Adam,
  adamw: AdamW,
  adagrad: Adagrad,
  adadelta: Adadelta,
  adamax: Adamax,
  rmsprop: RMSprop,
  ftrl: Ftrl,
  lars: LARS,
  lamb: LAMB,
};

const TFJS_EPSILON = 1e-7;

type TfjsConfig = Record<
  'learningRate' | 'momentum' | 'beta1' | 'beta2' | 'epsilon' | 'decay' | 'rho' | 'initialAccumulatorValue',
  number | undefined
> & { useNesterov?: boolean; centered?: boolean };

/** By tfjs class name. The defaults are those of the same name in `model.compile`. */
const FROM_TFJS: Record<string, (config: Partial<TfjsConfig>) => Optimizer> = {
  sgd: ({ learningRate = 0.01 }) => new SGD({ learningRate }),
  momentum: ({ learningRate, momentum, useNesterov }) =>
    new SGD({ learningRate, momentum, nesterov: useNesterov && momentum !== 0 }),
  adam: ({ learningRate, beta1, beta2, epsilon = TFJS_EPSILON }) => new Adam({ learningRate, beta1, beta2, epsilon }),
  // tfjs adds its epsilon under the root, which is the same as starting the sum that much higher.
  adagrad: ({ learningRate = 0.01, initialAccumulatorValue = 0.1 }) =>
    new Adagrad({ learningRate, initialAccumulator: initialAccumulatorValue + TFJS_EPSILON }),
  adadelta: ({ learningRate, rho = 0.95, epsilon = TFJS_EPSILON }) => new Adadelta({ learningRate, rho, epsilon }),
  adamax: ({ learningRate, beta1, beta2, epsilon = TFJS_EPSILON, decay }) =>
    new Adamax({ learningRate, beta1, beta2, epsilon, schedule: decay ? new InverseTimeDecay({ decay }) : undefined }),
  rmsprop: ({ learningRate = 0.001, decay = 0.9, momentum, centered, epsilon = TFJS_EPSILON }) =>
    new RMSprop({ learningRate, rho: decay, momentum, centered, epsilon, epsilonInRoot: true }),
};

function classOf(name: string): (typeof CLASSES)[OptimizerName] {
  if (Object.hasOwn(CLASSES, name)) return CLASSES[name as OptimizerName];
  const names = Object.keys(CLASSES);
  const guess = nearest(name, names);
  throw new TypeError(
    `Unknown optimizer "${name}". ${guess ? `Did you mean "${guess}"? ` : ''}The names are: ${names.join(', ')}.`,
  );
}

function fromName(name: string): Optimizer {
  const Class = classOf(name);
  return Object.hasOwn(FROM_TFJS, name) ? FROM_TFJS[name]({}) : new Class();
}

function fromTfjs(optimizer: TfjsOptimizer): Optimizer {
  const className = optimizer.getClassName();
  const name = String(className).toLowerCase();
  if (Object.hasOwn(FROM_TFJS, name)) return FROM_TFJS[name](optimizer.getConfig());
  throw new TypeError(
    `The tfjs optimizer "${className}" cannot run on executors. ` +
      `Use one from tf.train, or one of: ${Object.keys(CLASSES).join(', ')}.`,
  );
}

function fromSpec({ name, schedule, groups, ...options }: OptimizerSpec): Optimizer {
  return new (classOf(name))({
    ...options,
    ...(schedule && { schedule: scheduleFromSpec(schedule) }),
    ...(groups && {
      groups: groups.map((group) => ({
        ...group,
        match: group.match.map((each) => (typeof each === 'string' ? each : new RegExp(each.source, each.flags))),
      })),
    }),
  });
}

/** Takes an optimizer, a name, the settings of a tfjs optimizer, or what `toJSON` gave. */
export function resolveOptimizer(value: Optimizer | string | TfjsOptimizer | OptimizerSpec | object): Optimizer {
  if (value instanceof Optimizer) return value;
  if (typeof value === 'string') return fromName(value.toLowerCase());
  if (typeof value === 'object' && value !== null) {
    if ('getClassName' in value) return fromTfjs(value as TfjsOptimizer);
    if ('name' in value) return fromSpec(value as OptimizerSpec);
  }
  throw new TypeError(
    "optimizer must be an optimizer such as new Adam(), a name such as 'adam', or one from tf.train.",
  );
}
