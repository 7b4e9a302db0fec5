import { closestName } from '../options/closest-name.ts';
import { type Registered, registryOf } from '../options/registry.ts';
import { Optimizer, type OptimizerDefinition } from './optimizer.ts';
import * as all from './optimizers/all.ts';
import { MAX_SLOTS, type RuleInputs, type Update } from './rules.ts';
import type { Schedule, ScheduleDefinition } from './schedule.ts';
import * as schedules from './schedules/all.ts';
import type { OptimizerSpec, ScheduleSpec } from './spec.ts';

export const OPTIMIZERS = registryOf<Optimizer, OptimizerDefinition>(all);
export const SCHEDULES = registryOf<Schedule, ScheduleDefinition>(schedules);

const { Adadelta, Adagrad, Adam, Adamax, RMSprop, SGD } = all;
const BY_SAVED_NAME = new Map([...OPTIMIZERS].map(([name, Class]) => [name.toLowerCase(), Class]));
const NAMES = [...BY_SAVED_NAME.keys()];

/** What is used of a `tf.Optimizer`. */
interface TfjsOptimizer {
  getClassName(): string;
  getConfig(): object;
}

const TFJS_EPSILON = 1e-7;

type TfjsConfig = Record<
  'learningRate' | 'momentum' | 'beta1' | 'beta2' | 'epsilon' | 'decay' | 'rho' | 'initialAccumulatorValue',
  number | undefined
> & { useNesterov?: boolean; centered?: boolean };

/** Keyed by tfjs class name. The defaults match what `model.compile` uses for an optimizer of that name. */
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
    new Adamax({
      learningRate,
      beta1,
      beta2,
      epsilon,
      schedule: decay ? new schedules.InverseTimeDecay({ decay }) : undefined,
    }),
  rmsprop: ({ learningRate = 0.001, decay = 0.9, momentum, centered, epsilon = TFJS_EPSILON }) =>
    new RMSprop({ learningRate, rho: decay, momentum, centered, epsilon, epsilonInRoot: true }),
};

function classOf(name: string): Registered<Optimizer, OptimizerDefinition> {
  const Class = BY_SAVED_NAME.get(name);
  if (Class) return Class;
  const guess = closestName(name, NAMES);
  throw new TypeError(
    `Unknown optimizer "${name}". ${guess ? `Did you mean "${guess}"? ` : ''}The names are: ${NAMES.join(', ')}.`,
  );
}

function fromName(name: string): Optimizer {
  const Class = classOf(name);
  return Object.hasOwn(FROM_TFJS, name) ? FROM_TFJS[name]({}) : new Class({} as never);
}

function fromTfjs(optimizer: TfjsOptimizer): Optimizer {
  const className = optimizer.getClassName();
  const name = String(className).toLowerCase();
  if (Object.hasOwn(FROM_TFJS, name)) return FROM_TFJS[name](optimizer.getConfig());
  throw new TypeError(
    `The tfjs optimizer "${className}" cannot run on executors. ` +
      `Use one from tf.train, or one of: ${NAMES.join(', ')}.`,
  );
}

/** Validates the spec as the schedule's constructor does. */
function scheduleFromSpec({ name, ...options }: ScheduleSpec): Schedule {
  if ('phases' in options) {
    const phases = options.phases as { schedule: ScheduleSpec }[];
    return new schedules.SequentialSchedule(
      phases.map((phase) => ({ ...phase, schedule: scheduleFromSpec(phase.schedule) })),
    );
  }
  const Class = [...SCHEDULES.values()].find(({ definition }) => definition.savedAs === name);
  if (Class) return new Class(options as never);
  throw new TypeError(`The saved schedule "${name}" is unknown to this version of shardfit. Upgrade shardfit.`);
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
  } as never);
}

/** Accepts an optimizer, a name, a tfjs optimizer, or the result of `toJSON`. */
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

/** The new weight and state, in terms of the old ones. */
export function updateOf(spec: OptimizerSpec, values: RuleInputs): Update {
  return classOf(spec.name).definition.update(spec, values);
}

/** How many state arrays the optimizer keeps, and how many norms it needs, for each weight. */
export function needsOf(spec: OptimizerSpec): { slots: number; norms: number } {
  const { state, norms = [] } = updateOf(spec, { w: 1, g: 1, state: new Array(MAX_SLOTS).fill(1) });
  return { slots: state.length, norms: norms.length };
}
