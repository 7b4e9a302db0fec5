import { z } from 'zod';
import { checkOptions } from '../options/check.ts';
import type { ScheduleSpec, Unit } from './spec.ts';

export interface ScheduleOptions {
  /** What the schedule counts: completed steps (the default) or completed epochs. */
  unit?: 'iteration' | 'epoch';
}

const unit = z.enum(['iteration', 'epoch']).default('iteration');
const count = z.number().int().min(1);
const factor = z.number().gt(0).max(1);
const minRate = z.number().min(0).default(0);

const SHAPES = {
  step: { unit, every: count, factor: factor.default(0.1) },
  multiStep: { unit, at: z.array(count).min(1), factor: factor.default(0.1) },
  inverseTime: { unit, decay: z.number().min(0) },
  exponential: { unit, every: count.default(1), factor },
  polynomial: { unit, length: count, power: z.number().gt(0).default(1), minRate },
  cosine: { unit, length: count, minRate },
  warmup: { unit, length: count, startFactor: z.number().min(0).max(1).optional() },
  plateau: {
    metric: z.string().min(1).optional(),
    factor: z.number().gt(0).lt(1).default(0.1),
    patience: z.number().int().min(0).default(10),
    minDelta: z.number().min(0).default(1e-4),
    cooldown: z.number().int().min(0).default(0),
    minRate,
  },
};

/** How the learning rate changes during training. Give one as the `schedule` option of any optimizer. */
export abstract class Schedule {
  readonly #spec: ScheduleSpec;

  /** @internal */
  constructor(spec: ScheduleSpec) {
    this.#spec = spec;
  }

  /** @internal */
  get spec(): ScheduleSpec {
    return this.#spec;
  }
}

/** The option that takes a schedule, and gives its spec. @internal */
export const scheduleOption = z
  .custom<Schedule>(
    (value) => value instanceof Schedule,
    'must be a schedule, such as new CosineDecay({ length: 1000 })',
  )
  .transform(({ spec }) => spec);

/** Multiplies the rate by `factor` (0.1) after each `every` steps. */
export class StepDecay extends Schedule {
  constructor(options: ScheduleOptions & { every: number; factor?: number }) {
    super({ name: 'step', ...checkOptions('StepDecay', z.strictObject(SHAPES.step), options) });
  }
}

/** Multiplies the rate by `factor` (0.1) once each of the step counts in `at` is complete. */
export class MultiStepDecay extends Schedule {
  constructor(options: ScheduleOptions & { at: readonly number[]; factor?: number }) {
    super({ name: 'multiStep', ...checkOptions('MultiStepDecay', z.strictObject(SHAPES.multiStep), options) });
  }
}

/** Divides the rate by `1 + decay * steps`. */
export class InverseTimeDecay extends Schedule {
  constructor(options: ScheduleOptions & { decay: number }) {
    super({ name: 'inverseTime', ...checkOptions('InverseTimeDecay', z.strictObject(SHAPES.inverseTime), options) });
  }
}

/** Lowers the rate smoothly, by `factor` over each `every` (1) steps. */
export class ExponentialDecay extends Schedule {
  constructor(options: ScheduleOptions & { factor: number; every?: number }) {
    super({ name: 'exponential', ...checkOptions('ExponentialDecay', z.strictObject(SHAPES.exponential), options) });
  }
}

/** Lowers the rate to `minRate` (0) over `length` steps, along a curve of degree `power` (1), and holds it there. */
export class PolynomialDecay extends Schedule {
  constructor(options: ScheduleOptions & { length: number; power?: number; minRate?: number }) {
    super({ name: 'polynomial', ...checkOptions('PolynomialDecay', z.strictObject(SHAPES.polynomial), options) });
  }
}

/** Lowers the rate to `minRate` (0) over `length` steps, along half a cosine wave, and holds it there. */
export class CosineDecay extends Schedule {
  constructor(options: ScheduleOptions & { length: number; minRate?: number }) {
    super({ name: 'cosine', ...checkOptions('CosineDecay', z.strictObject(SHAPES.cosine), options) });
  }
}

/** Raises the rate in a line over `length` steps, from `startFactor` (`1 / (length + 1)`) of it to all of it. */
export class Warmup extends Schedule {
  constructor(options: ScheduleOptions & { length: number; startFactor?: number }) {
    const checked = checkOptions('Warmup', z.strictObject(SHAPES.warmup), options);
    super({ name: 'warmup', ...checked, startFactor: checked.startFactor ?? 1 / (checked.length + 1) });
  }
}

export interface PlateauOptions {
  /** A validation score, or `'trainingLoss'`. Default: the validation loss, or without validation the training loss. */
  metric?: string;
  /** What a cut multiplies the rate by. Default 0.1. */
  factor?: number;
  /** Figures without improvement that are tolerated; the next one cuts the rate. Default 10. */
  patience?: number;
  /** An improvement must be larger than this. Default 1e-4. */
  minDelta?: number;
  /** Figures that are not counted after a cut. Default 0. */
  cooldown?: number;
  minRate?: number;
}

/** Cuts the rate when a score stops improving. */
export class Plateau extends Schedule {
  constructor(options: PlateauOptions = {}) {
    super({ name: 'plateau', ...checkOptions('Plateau', z.strictObject(SHAPES.plateau), options) });
  }
}

export interface SchedulePhase {
  schedule: Schedule;
  /** Default: the schedule's own `length`. The last phase never ends. */
  length?: number;
}

const phasesSchema = z.strictObject({
  phases: z.array(z.strictObject({ schedule: scheduleOption, length: count.optional() })).min(1),
});

/** Schedules in turn. Each counts from its own start, and begins at the rate that the one before it reached. */
export class SequentialSchedule extends Schedule {
  constructor(phases: readonly (Schedule | SchedulePhase)[]) {
    const given = Array.isArray(phases)
      ? phases.map((phase) => (phase instanceof Schedule ? { schedule: phase } : phase))
      : phases;
    const checked = checkOptions('SequentialSchedule', phasesSchema, { phases: given }).phases;
    const units = new Set<Unit>(checked.flatMap(({ schedule }) => ('unit' in schedule ? [schedule.unit] : [])));
    if (units.size > 1) {
      throw new TypeError('SequentialSchedule mixes steps and epochs. Give all of its schedules the same unit.');
    }
    const timed = checked.map(({ schedule, length = 'length' in schedule ? schedule.length : undefined }, index) => {
      if (index === checked.length - 1) return { schedule };
      if (length !== undefined) return { schedule, length };
      throw new TypeError(`Phase ${index + 1} of SequentialSchedule never ends. Give it as { schedule, length }.`);
    });
    super({ name: 'sequence', unit: [...units][0] ?? 'iteration', phases: timed });
  }
}

const BY_NAME = {
  step: StepDecay,
  multiStep: MultiStepDecay,
  inverseTime: InverseTimeDecay,
  exponential: ExponentialDecay,
  polynomial: PolynomialDecay,
  cosine: CosineDecay,
  warmup: Warmup,
  plateau: Plateau,
};

/** Rebuilds a saved schedule, with the same checks as a new one. @internal */
export function scheduleFromSpec(spec: ScheduleSpec): Schedule {
  if (spec.name === 'sequence') {
    return new SequentialSchedule(
      spec.phases.map((phase) => ({ ...phase, schedule: scheduleFromSpec(phase.schedule) })),
    );
  }
  const { name, ...options } = spec;
  if (!Object.hasOwn(BY_NAME, name)) {
    throw new TypeError(`The saved schedule "${name}" is unknown to this version of shardfit. Upgrade shardfit.`);
  }
  return new BY_NAME[name](options as never);
}
