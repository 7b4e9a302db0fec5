/** Triggers on steps, epochs, time and the training loss. */
import { z } from 'zod';
import { checkOptions } from '../src/options/check.ts';
import type { Definition } from '../src/options/registry.ts';
import { type Horizon, nextMultiple, nextStep, type Progress, type Trigger } from './trigger.ts';

const count = z.number().int().min(0);

/** Wraps the value in an object, so that an error names the parameter. */
function checkNumber({ name, schema }: Definition, parameter: string, value: number): number {
  checkOptions(name, z.object({ [parameter]: schema }), { [parameter]: value });
  return value;
}

/** Fires on the step that completes an epoch. */
export class EveryEpoch implements Trigger {
  /** @internal */
  readonly isForeseeable = true;
  constructor(...extra: never[]) {
    if (extra.length > 0) {
      throw new TypeError(
        "EveryEpoch takes no argument. For every nth epoch use new When(({ epoch }) => epoch % n === 0, { every: 'epoch' }).",
      );
    }
  }

  fires({ epochEnded }: Progress): boolean {
    return epochEnded;
  }

  horizon(): Horizon {
    return {};
  }

  /** @internal */
  explainFiring(): string {
    return 'an epoch ended';
  }

  toString(): string {
    return 'EveryEpoch()';
  }
}

/** Fires after steps n, 2n, 3n and so on, counted across epochs. */
export class SeveralIteration implements Trigger {
  /** @internal */
  static readonly definition = { name: 'SeveralIteration', schema: count.min(1) };
  /** @internal */
  readonly isForeseeable = true;
  readonly #interval: number;

  constructor(interval: number) {
    this.#interval = checkNumber(SeveralIteration.definition, 'interval', interval);
  }

  fires({ iteration }: Progress): boolean {
    return iteration > 0 && iteration % this.#interval === 0;
  }

  horizon(progress: Progress): Horizon {
    return nextMultiple(this.#interval, progress);
  }

  /** @internal */
  explainFiring(): string {
    return `the step is a multiple of ${this.#interval}`;
  }

  toString(): string {
    return `SeveralIteration(${this.#interval})`;
  }
}

/** Holds once `epochs` epochs are complete, counted from the estimator's first step. */
export class MaxEpoch implements Trigger {
  /** @internal */
  static readonly definition = { name: 'MaxEpoch', schema: count };
  /** @internal */
  readonly isForeseeable = true;
  readonly #epochs: number;

  constructor(epochs: number) {
    this.#epochs = checkNumber(MaxEpoch.definition, 'epochs', epochs);
  }

  fires({ epoch }: Progress): boolean {
    return epoch >= this.#epochs;
  }

  horizon(progress: Progress): Horizon {
    return this.fires(progress) ? nextStep(progress) : {};
  }

  /** @internal */
  explainFiring(): string {
    return `reached the epoch limit of ${this.#epochs}`;
  }

  toString(): string {
    return `MaxEpoch(${this.#epochs})`;
  }
}

/** Holds once `steps` steps are complete, counted from the estimator's first step. */
export class MaxIteration implements Trigger {
  /** @internal */
  static readonly definition = { name: 'MaxIteration', schema: count };
  /** @internal */
  readonly isForeseeable = true;
  readonly #steps: number;

  constructor(steps: number) {
    this.#steps = checkNumber(MaxIteration.definition, 'steps', steps);
  }

  fires({ iteration }: Progress): boolean {
    return iteration >= this.#steps;
  }

  horizon({ iteration }: Progress): Horizon {
    return { iteration: Math.max(this.#steps, iteration + 1) };
  }

  /** @internal */
  explainFiring(): string {
    return `reached the step limit of ${this.#steps}`;
  }

  toString(): string {
    return `MaxIteration(${this.#steps})`;
  }
}

/** Holds once the estimator has spent `seconds` seconds in `fit`, over all its fits. */
export class MaxTime implements Trigger {
  /** @internal */
  static readonly definition = { name: 'MaxTime', schema: z.number().gt(0) };
  /** @internal */
  readonly isForeseeable = true;
  readonly #seconds: number;

  constructor(seconds: number) {
    this.#seconds = checkNumber(MaxTime.definition, 'seconds', seconds);
  }

  fires({ elapsedSeconds }: Progress): boolean {
    return elapsedSeconds >= this.#seconds;
  }

  horizon(progress: Progress): Horizon {
    return this.fires(progress) ? nextStep(progress) : { elapsedSeconds: this.#seconds };
  }

  /** @internal */
  explainFiring(): string {
    return `reached the time limit of ${this.#seconds} s`;
  }

  toString(): string {
    return `MaxTime(${this.#seconds})`;
  }
}

/** Fires after a step whose loss, over the whole global batch, is below the threshold. One batch's loss is noisy. */
export class MinLoss implements Trigger {
  /** @internal */
  static readonly definition = { name: 'MinLoss', schema: z.number() };
  readonly #threshold: number;

  constructor(threshold: number) {
    this.#threshold = checkNumber(MinLoss.definition, 'threshold', threshold);
  }

  fires({ loss }: Progress): boolean {
    return loss !== undefined && loss < this.#threshold;
  }

  horizon(): Horizon {
    return { lossBelow: this.#threshold };
  }

  /** @internal */
  explainFiring(): string {
    return `the loss of a batch fell below ${this.#threshold}`;
  }

  toString(): string {
    return `MinLoss(${this.#threshold})`;
  }
}
