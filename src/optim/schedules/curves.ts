/** Schedules that depend only on how many steps or epochs are complete. */
import { z } from 'zod';
import { checkOptions } from '../../options/check.ts';
import { type RateRule, Schedule, type ScheduleDefinition, type ScheduleOptions } from '../schedule.ts';
import type { ScheduleSpec, TimeUnit } from '../spec.ts';

const unit = z.enum(['iteration', 'epoch']).default('iteration');
const count = z.number().int().min(1);
const factor = z.number().gt(0).max(1);
const minRate = z.number().min(0).default(0);

const fractionDone = (done: number, length: number): number => Math.min(1, done / length);
const downTo = (minRate: number, base: number, left: number): number =>
  base * left + Math.min(minRate, base) * (1 - left);

/** `rate` gets the completed steps or epochs. `complete` fills in defaults that depend on other options. @internal */
export function defineCurve<Shape extends z.ZodRawShape, Settings = z.output<z.ZodObject<Shape>>>(own: {
  readonly name: string;
  readonly savedAs: string;
  readonly options: Shape;
  complete?(checked: z.output<z.ZodObject<Shape>>): Settings;
  rate(base: number, done: number, settings: Settings): number;
}): ScheduleDefinition & { parts(options: unknown): [ScheduleSpec, RateRule] } {
  const { name, savedAs, complete = (checked) => checked as Settings, rate } = own;
  const schema = z.strictObject({ unit, ...own.options });
  const parts = (options: unknown): [ScheduleSpec, RateRule] => {
    const settings = complete(checkOptions(name, schema, options) as never) as Settings & { unit: TimeUnit };
    const rule: RateRule = (base, context, interval) =>
      rate(base, interval ? interval.end - interval.start : context[settings.unit], settings);
    return [{ name: savedAs, ...settings }, rule];
  };
  return { name, savedAs, schema, parts };
}

/** Multiplies the rate by `factor` (0.1) after each `every` steps. */
export class StepDecay extends Schedule {
  /** @internal */
  static readonly definition = defineCurve({
    name: 'StepDecay',
    savedAs: 'step',
    options: { every: count, factor: factor.default(0.1) },
    rate: (base, done, { every, factor }) => base * factor ** Math.floor(done / every),
  });

  constructor(options: ScheduleOptions & { every: number; factor?: number }) {
    super(...StepDecay.definition.parts(options));
  }
}

/** Multiplies the rate by `factor` (0.1) once each of the step counts in `at` is complete. */
export class MultiStepDecay extends Schedule {
  /** @internal */
  static readonly definition = defineCurve({
    name: 'MultiStepDecay',
    savedAs: 'multiStep',
    options: { at: z.array(count).min(1), factor: factor.default(0.1) },
    rate: (base, done, { at, factor }) => base * factor ** at.filter((point) => point <= done).length,
  });

  constructor(options: ScheduleOptions & { at: readonly number[]; factor?: number }) {
    super(...MultiStepDecay.definition.parts(options));
  }
}

/** Divides the rate by `1 + decay * steps`. */
export class InverseTimeDecay extends Schedule {
  /** @internal */
  static readonly definition = defineCurve({
    name: 'InverseTimeDecay',
    savedAs: 'inverseTime',
    options: { decay: z.number().min(0) },
    rate: (base, done, { decay }) => base / (1 + done * decay),
  });

  constructor(options: ScheduleOptions & { decay: number }) {
    super(...InverseTimeDecay.definition.parts(options));
  }
}

/** Lowers the rate smoothly, by `factor` over each `every` (1) steps. */
export class ExponentialDecay extends Schedule {
  /** @internal */
  static readonly definition = defineCurve({
    name: 'ExponentialDecay',
    savedAs: 'exponential',
    options: { every: count.default(1), factor },
    rate: (base, done, { every, factor }) => base * factor ** (done / every),
  });

  constructor(options: ScheduleOptions & { factor: number; every?: number }) {
    super(...ExponentialDecay.definition.parts(options));
  }
}

/** Lowers the rate to `minRate` (0) over `length` steps, along a curve of degree `power` (1), and holds it there. */
export class PolynomialDecay extends Schedule {
  /** @internal */
  static readonly definition = defineCurve({
    name: 'PolynomialDecay',
    savedAs: 'polynomial',
    options: { length: count, power: z.number().gt(0).default(1), minRate },
    rate: (base, done, { length, power, minRate }) => downTo(minRate, base, (1 - fractionDone(done, length)) ** power),
  });

  constructor(options: ScheduleOptions & { length: number; power?: number; minRate?: number }) {
    super(...PolynomialDecay.definition.parts(options));
  }
}

/** Lowers the rate to `minRate` (0) over `length` steps, along half a cosine wave, and holds it there. */
export class CosineDecay extends Schedule {
  /** @internal */
  static readonly definition = defineCurve({
    name: 'CosineDecay',
    savedAs: 'cosine',
    options: { length: count, minRate },
    rate: (base, done, { length, minRate }) =>
      downTo(minRate, base, (1 + Math.cos(Math.PI * fractionDone(done, length))) / 2),
  });

  constructor(options: ScheduleOptions & { length: number; minRate?: number }) {
    super(...CosineDecay.definition.parts(options));
  }
}

/** Raises the rate linearly over `length` steps, from `startFactor` (`1 / (length + 1)`) of it to all of it. */
export class Warmup extends Schedule {
  /** @internal */
  static readonly definition = defineCurve({
    name: 'Warmup',
    savedAs: 'warmup',
    options: { length: count, startFactor: z.number().min(0).max(1).optional() },
    complete: (checked) => ({ ...checked, startFactor: checked.startFactor ?? 1 / (checked.length + 1) }),
    rate: (base, done, { length, startFactor }) => base * (1 - (1 - startFactor) * (1 - fractionDone(done, length))),
  });

  constructor(options: ScheduleOptions & { length: number; startFactor?: number }) {
    super(...Warmup.definition.parts(options));
  }
}
