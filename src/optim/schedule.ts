/** A schedule gives the learning rate as a pure function of the run so far, so a resumed run needs no state for it. */
import { z } from 'zod';
import type { Definition } from '../options/registry.ts';
import type { ScheduleSpec, TimeUnit } from './spec.ts';

export interface RateContext {
  /** Updates already made. */
  readonly iteration: number;
  /** Completed epochs. */
  readonly epoch: number;
  /** Rows in one update, over all executors. */
  readonly batchSize: number;
  readonly validations: readonly {
    readonly iteration: number;
    readonly epoch: number;
    readonly scores: Readonly<Record<string, number>>;
  }[];
  readonly higherIsBetter: Readonly<Record<string, boolean>>;
  /** The mean training loss of each completed epoch. */
  readonly epochLosses: readonly number[];
}

/** The part of the run that one phase of a `SequentialSchedule` covers: after `start`, up to and including `end`. */
export interface Interval {
  readonly unit: TimeUnit;
  readonly start: number;
  readonly end: number;
}

export interface ScheduleOptions {
  /** What the schedule counts: completed steps (the default) or completed epochs. */
  unit?: 'iteration' | 'epoch';
}

/** @internal */
export interface ScheduleDefinition extends Definition {
  /** Its name in saved models. */
  readonly savedAs: string;
}

/** @internal */
export type RateRule = (base: number, context: RateContext, interval?: Interval) => number;

/** How the learning rate changes during training. Give one as the `schedule` option of any optimizer. */
export abstract class Schedule {
  /** @internal */
  readonly spec: ScheduleSpec;
  /** The names of the validation scores that the schedule reads. @internal */
  readonly scores: readonly string[];
  readonly #rule: RateRule;

  /** @internal */
  constructor(spec: ScheduleSpec, rule: RateRule, scores: readonly string[] = []) {
    this.spec = spec;
    this.scores = scores;
    this.#rule = rule;
  }

  /** @internal */
  rateAt(base: number, context: RateContext, interval?: Interval): number {
    return this.#rule(base, context, interval);
  }
}

/** @internal */
export const scheduleOption = z.custom<Schedule>(
  (value) => value instanceof Schedule,
  'must be a schedule, such as new CosineDecay({ length: 1000 })',
);
