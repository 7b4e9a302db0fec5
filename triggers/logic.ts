/** Triggers made of other triggers, or of a user's predicate. */
import { inspect } from 'node:util';
import { z } from 'zod';
import { checkOptions } from '../src/options/check.ts';
import { earliest, type Horizon, nextMultiple, type Progress, type Trigger } from './trigger.ts';

export function isTrigger(value: unknown): value is Trigger {
  const { fires, horizon } = (value ?? {}) as Partial<Trigger>;
  return typeof fires === 'function' && typeof horizon === 'function';
}

/** Describes why each firing trigger fires. A user's own trigger is described by its `toString`. */
export function explainFired(triggers: readonly Trigger[], progress: Progress): string {
  const nameOf = (trigger: Trigger): string =>
    trigger.toString === Object.prototype.toString ? 'a custom trigger fired' : String(trigger);
  return triggers
    .filter((trigger) => trigger.fires(progress))
    .map((trigger) => trigger.explainFiring?.(progress) ?? nameOf(trigger))
    .join(', and ');
}

function checkTriggers(subject: string, triggers: readonly Trigger[]): readonly Trigger[] {
  const invalid = triggers.findIndex((trigger) => !isTrigger(trigger));
  if (triggers.length > 0 && invalid < 0) return triggers;
  const given = invalid < 0 ? 'none' : inspect(triggers[invalid], { depth: 0 });
  throw new TypeError(
    `${subject} takes one or more triggers, as in new ${subject}(new MaxEpoch(5), new MinLoss(0.1)), but got ${given}. ` +
      'To use a function, wrap it: new When(predicate).',
  );
}

/** Fires when all of its triggers do. */
export class And implements Trigger {
  readonly scores: readonly (string | undefined)[];
  /** @internal */
  readonly isForeseeable: boolean;
  readonly #triggers: readonly Trigger[];

  constructor(...triggers: Trigger[]) {
    this.#triggers = checkTriggers('And', triggers);
    this.scores = triggers.flatMap((trigger) => trigger.scores ?? []);
    this.isForeseeable = triggers.every((trigger) => trigger.isForeseeable);
  }

  fires(progress: Progress): boolean {
    // Do not short-circuit, so that a misconfigured trigger throws before the first step.
    return this.#triggers.map((trigger) => trigger.fires(progress)).every(Boolean);
  }

  /** All the triggers must fire, so the furthest of their horizons applies. */
  horizon(progress: Progress): Horizon {
    // A bound on loss or time may be met at any step, so it ranks just beyond a horizon of the very next step.
    const reach = ({ iteration = Infinity, ...conditions }: Horizon): number =>
      Object.keys(conditions).length > 0 ? Math.min(iteration, progress.iteration + 1.5) : iteration;
    return this.#triggers.map((trigger) => trigger.horizon(progress)).reduce((a, b) => (reach(b) > reach(a) ? b : a));
  }

  /** @internal */
  explainFiring(progress: Progress): string {
    return explainFired(this.#triggers, progress);
  }

  toString(): string {
    return `And(${this.#triggers.join(', ')})`;
  }
}

/** Fires when any of its triggers does. */
export class Or implements Trigger {
  readonly scores: readonly (string | undefined)[];
  /** @internal */
  readonly isForeseeable: boolean;
  readonly #triggers: readonly Trigger[];

  constructor(...triggers: Trigger[]) {
    this.#triggers = checkTriggers('Or', triggers);
    this.scores = triggers.flatMap((trigger) => trigger.scores ?? []);
    this.isForeseeable = triggers.every((trigger) => trigger.isForeseeable);
  }

  fires(progress: Progress): boolean {
    return this.#triggers.map((trigger) => trigger.fires(progress)).some(Boolean);
  }

  horizon(progress: Progress): Horizon {
    return earliest(this.#triggers.map((trigger) => trigger.horizon(progress)));
  }

  /** @internal */
  explainFiring(progress: Progress): string {
    return explainFired(this.#triggers, progress);
  }

  toString(): string {
    return `Or(${this.#triggers.join(', ')})`;
  }
}

export interface WhenOptions {
  /** Evaluate every this many steps (default 1), or after each epoch. Executors pause for each evaluation. */
  every?: number | 'epoch';
}

const whenSchema = z.strictObject({
  every: z.union([z.number().int().min(1), z.literal('epoch')], "give a number of steps or 'epoch'").default(1),
});

/** Fires when a function of progress returns true. It runs on the driver, perhaps more than once for a step. */
export class When implements Trigger {
  readonly #predicate: (progress: Progress) => boolean;
  readonly #every: number | 'epoch';

  constructor(predicate: (progress: Progress) => boolean, options: WhenOptions = {}) {
    if (typeof predicate !== 'function') {
      throw new TypeError('When takes a function of progress, as in new When(({ epoch }) => epoch >= 3).');
    }
    this.#predicate = predicate;
    this.#every = checkOptions('When', whenSchema, options).every;
  }

  fires(progress: Progress): boolean {
    const isDue = this.#every === 'epoch' ? progress.epochEnded : progress.iteration % this.#every === 0;
    if (!isDue || progress.iteration === 0) return false;
    const answer: unknown = this.#predicate(progress);
    if (answer instanceof Promise) {
      throw new TypeError('The predicate of When returned a promise. It must be synchronous: remove "async".');
    }
    return Boolean(answer);
  }

  horizon(progress: Progress): Horizon {
    return this.#every === 'epoch' ? {} : nextMultiple(this.#every, progress);
  }

  /** @internal */
  explainFiring(): string {
    return `the condition ${this.#predicate.name || 'of When'} was met`;
  }

  toString(): string {
    return `When(${this.#predicate.name || 'predicate'})`;
  }
}
