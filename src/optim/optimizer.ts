import { z } from 'zod';
import { closestName } from '../options/closest-name.ts';
import { checkArgument, type Definition } from '../options/registry.ts';
import { matches, settingsOf } from './groups.ts';
import { nonNegative, type RuleInputs, type Update } from './rules.ts';
import { type RateContext, type Schedule, scheduleOption } from './schedule.ts';
import type { NamePattern, OptimizerSpec } from './spec.ts';

export type { RateContext } from './schedule.ts';
export type { OptimizerSpec } from './spec.ts';

/** Settings for some of the weights. Where groups overlap, the later one wins. */
export interface WeightGroup {
  /** A layer (`'head'`), a kind of weight (`'bias'`), a full name (`'head/bias'`), a regular expression, or a list. */
  match: string | RegExp | readonly (string | RegExp)[];
  /** Replaces the optimizer's learning rate. The schedule scales it by the same factor. */
  learningRate?: number;
  weightDecay?: number;
  frozen?: boolean;
}

export interface OptimizerOptions {
  learningRate?: number;
  weightDecay?: number;
  schedule?: Schedule;
  /** The batch size that `learningRate` was chosen for. The rate is scaled in proportion to the real one. */
  referenceBatchSize?: number;
  groups?: readonly WeightGroup[];
  /** Update only the embedding rows that a batch uses; the others, and their state, stay as they are. */
  lazy?: boolean;
}

const pattern = z.union([z.string().min(1), z.instanceof(RegExp)]);
const asJson = (value: string | RegExp): NamePattern =>
  typeof value === 'string' ? value : { source: value.source, flags: value.flags };

const group = z.strictObject({
  match: z.union([pattern, z.array(pattern).min(1)]).transform((match) => [match].flat().map(asJson)),
  learningRate: nonNegative.optional(),
  weightDecay: nonNegative.optional(),
  frozen: z.boolean().optional(),
});

/** @internal */
export interface OptimizerDefinition extends Definition {
  /** The new weight and state, in terms of the old ones. */
  update(settings: OptimizerSpec, values: RuleInputs): Update;
}

/** `options` is the schema of the options that are specific to this optimizer. @internal */
export function defineOptimizer<Shape extends z.ZodRawShape>(own: {
  readonly name: string;
  readonly defaults: { readonly learningRate: number; readonly weightDecay?: number };
  readonly options: Shape;
  update(settings: OptimizerSpec & z.output<z.ZodObject<Shape>>, values: RuleInputs): Update;
}): OptimizerDefinition {
  const schema = z.strictObject({
    learningRate: nonNegative.default(own.defaults.learningRate),
    weightDecay: nonNegative.default(own.defaults.weightDecay ?? 0),
    schedule: scheduleOption.optional(),
    referenceBatchSize: z.number().int().min(1).optional(),
    groups: z.array(group).optional(),
    lazy: z.boolean().optional(),
    ...own.options,
  });
  return { name: own.name, schema, update: own.update };
}

const LISTED_NAMES = 12;

function unmatched(pattern: NamePattern, weightNames: readonly string[]): RangeError {
  const isText = typeof pattern === 'string';
  const guess = isText && closestName(pattern, [...weightNames, ...weightNames.flatMap((name) => name.split('/'))]);
  const listed = weightNames.slice(0, LISTED_NAMES).join(', ') + (weightNames.length > LISTED_NAMES ? ', …' : '');
  return new RangeError(
    `The optimizer's group ${isText ? `"${pattern}"` : `/${pattern.source}/${pattern.flags}`} matches no weight. ` +
      `${guess ? `Did you mean "${guess}"? ` : ''}The weights are: ${listed}.`,
  );
}

/** The settings of an update rule. It holds no training state, so estimators can share one. */
export abstract class Optimizer {
  readonly #spec: OptimizerSpec;
  readonly #schedule: Schedule | undefined;

  /** @internal */
  constructor(definition: OptimizerDefinition, options: OptimizerOptions) {
    const { name } = definition;
    if (typeof options === 'number') {
      throw new TypeError(`${name} takes its options by name: new ${name}({ learningRate: ${options} }).`);
    }
    const checked = checkArgument(definition, options) as Omit<OptimizerSpec, 'name' | 'schedule'> & {
      schedule?: Schedule;
    };
    const { schedule } = checked;
    const spec = {
      name: name.toLowerCase(),
      ...checked,
      ...(schedule && { schedule: schedule.spec }),
    } as OptimizerSpec;
    if (spec.learningRate === 0 && spec.groups?.some((group) => group.learningRate)) {
      throw new RangeError(
        "A group's rate is kept in proportion to the optimizer's, so learningRate cannot be 0. " +
          'To keep the other weights unchanged, put them in a group with `frozen: true`.',
      );
    }
    this.#spec = spec;
    this.#schedule = schedule;
  }

  /** @internal */
  get spec(): OptimizerSpec {
    return this.#spec;
  }

  /** The validation scores that the schedule reads, so that a fit can refuse a missing one. @internal */
  get scores(): readonly string[] {
    return this.#schedule?.scores ?? [];
  }

  /** The rate of the next update. @internal */
  rateAt(context: RateContext): number {
    const { learningRate, referenceBatchSize } = this.#spec;
    const base = referenceBatchSize ? (learningRate * context.batchSize) / referenceBatchSize : learningRate;
    return this.#schedule?.rateAt(base, context) ?? base;
  }

  /** The weights that groups freeze. Refuses a pattern that matches none of the weights. @internal */
  frozen(weightNames: readonly string[]): Set<string> {
    for (const pattern of this.#spec.groups?.flatMap(({ match }) => match) ?? []) {
      if (!weightNames.some((name) => matches(pattern, name))) throw unmatched(pattern, weightNames);
    }
    return new Set(weightNames.filter((name) => settingsOf(this.#spec, name).frozen));
  }

  /** @internal */
  toJSON(): OptimizerSpec {
    return structuredClone(this.#spec);
  }
}
