/** Triggers on validation scores. Each reads the history in `Progress`, and so keeps no state of its own. */
import { z } from 'zod';
import { fold } from '../src/history/list.ts';
import { checkOptions } from '../src/options/check.ts';
import { checkArgument } from '../src/options/registry.ts';
import { type Horizon, nextStep, type Progress, type Trigger, type Validation } from './trigger.ts';

export interface ScoreOptions {
  /** A key of `evaluate`'s result. Default: the first metric, or the loss if there is none. */
  metric?: string;
}

const metric = z.string().min(1).optional();
const minDelta = z.number().min(0).default(0);

type History = Pick<Progress, 'validations' | 'higherIsBetter'>;

const nameOf = (given: string | undefined, { higherIsBetter }: History): string =>
  given ?? Object.keys(higherIsBetter)[0] ?? 'loss';

/** The best validation so far and how many came after it. A tie, a NaN or a gain within `margin` is not a new best. */
export function bestValidation(history: History, score?: string, margin = 0): { best?: Validation; since: number } {
  const name = nameOf(score, history);
  const sign = history.higherIsBetter[name] ? 1 : -1;
  const none: { best?: Validation; since: number } = { since: 0 };
  return fold(history.validations, `best ${sign} ${margin} ${name}`, none, ({ best, since }, validation) => {
    if (!(name in validation.scores)) return { best, since };
    const isBest = sign * validation.scores[name] > (best ? sign * best.scores[name] + margin : -Infinity);
    return isBest ? { best: validation, since: 0 } : { best, since: since + 1 };
  });
}

abstract class ScoreThreshold implements Trigger {
  readonly scores: readonly [string | undefined];
  readonly #kind: 'MaxScore' | 'MinScore';
  readonly #threshold: number;

  constructor(kind: 'MaxScore' | 'MinScore', threshold: number, options: ScoreOptions) {
    this.#kind = kind;
    this.#threshold = checkOptions(kind, z.object({ threshold: z.number() }), { threshold }).threshold;
    this.scores = [checkOptions(kind, z.strictObject({ metric }), options).metric];
  }

  fires(progress: Progress): boolean {
    const above = this.#kind === 'MaxScore';
    const name = nameOf(this.scores[0], progress);
    if (this.scores[0] === undefined && progress.higherIsBetter[name] === !above) {
      throw new RangeError(
        `${this} would read "${name}", for which ${above ? 'lower' : 'higher'} is better. Use ` +
          `${above ? 'MinScore' : 'MaxScore'}, or name the score: new ${this.#kind}(${this.#threshold}, { metric }).`,
      );
    }
    const score = progress.validations.at(-1)?.scores[name];
    return score !== undefined && (above ? score > this.#threshold : score < this.#threshold);
  }

  horizon(progress: Progress): Horizon {
    return this.fires(progress) ? nextStep(progress) : {};
  }

  /** @internal */
  explainFiring(progress: Progress): string {
    const side = this.#kind === 'MaxScore' ? 'above' : 'below';
    return `validation ${nameOf(this.scores[0], progress)} is ${side} ${this.#threshold}`;
  }

  toString(): string {
    return `${this.#kind}(${[this.#threshold, ...(this.scores[0] ? this.scores : [])].join(', ')})`;
  }
}

/** Holds while the latest validation score is above the threshold. */
export class MaxScore extends ScoreThreshold {
  constructor(threshold: number, options: ScoreOptions = {}) {
    super('MaxScore', threshold, options);
  }
}

/** Holds while the latest validation score is below the threshold. */
export class MinScore extends ScoreThreshold {
  constructor(threshold: number, options: ScoreOptions = {}) {
    super('MinScore', threshold, options);
  }
}

export interface NewBestOptions extends ScoreOptions {
  /** An improvement must be larger than this. Default 0. */
  minDelta?: number;
}

/** Fires on the step of a validation that beats all before it. */
export class NewBest implements Trigger {
  /** @internal */
  static readonly definition = { name: 'NewBest', schema: z.strictObject({ metric, minDelta }) };
  readonly scores: readonly [string | undefined];
  readonly #minDelta: number;

  constructor(options: NewBestOptions = {}) {
    const checked = checkArgument(NewBest.definition, options);
    this.scores = [checked.metric];
    this.#minDelta = checked.minDelta;
  }

  fires(progress: Progress): boolean {
    return bestValidation(progress, this.scores[0], this.#minDelta).best?.iteration === progress.iteration;
  }

  horizon(): Horizon {
    return {};
  }

  /** @internal */
  explainFiring(progress: Progress): string {
    return `validation ${nameOf(this.scores[0], progress)} reached a new best`;
  }

  toString(): string {
    return `NewBest(${this.scores[0] ?? ''})`;
  }
}

export interface EarlyStoppingOptions extends NewBestOptions {
  /** How many validations in a row must bring no improvement. */
  patience: number;
}

/** Holds once `patience` validations in a row of this fit have brought no new best. */
export class EarlyStopping implements Trigger {
  /** @internal */
  static readonly definition = {
    name: 'EarlyStopping',
    schema: z.strictObject({ metric, minDelta, patience: z.number().int().min(1) }),
  };
  readonly scores: readonly [string | undefined];
  readonly #minDelta: number;
  readonly #patience: number;

  constructor(options: EarlyStoppingOptions) {
    const checked = checkArgument(EarlyStopping.definition, options);
    this.scores = [checked.metric];
    this.#minDelta = checked.minDelta;
    this.#patience = checked.patience;
  }

  fires(progress: Progress): boolean {
    const { validations, fitStart = 0 } = progress;
    const countIfInFit = (count: number, { iteration }: Validation): number => count + Number(iteration > fitStart);
    const inThisFit = fold(validations, `after ${fitStart}`, 0, countIfInFit);
    return Math.min(inThisFit, bestValidation(progress, this.scores[0], this.#minDelta).since) >= this.#patience;
  }

  horizon(progress: Progress): Horizon {
    return this.fires(progress) ? nextStep(progress) : {};
  }

  /** @internal */
  explainFiring(progress: Progress): string {
    const span = this.#patience === 1 ? 'the last validation' : `${this.#patience} validations`;
    return `no gain in ${nameOf(this.scores[0], progress)} for ${span}`;
  }

  toString(): string {
    return `EarlyStopping(${this.scores[0] ? `${this.scores[0]}, ` : ''}patience ${this.#patience})`;
  }
}
