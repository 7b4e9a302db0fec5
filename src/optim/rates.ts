/** The learning rate as a pure function of the run so far, so that a resumed run needs no schedule state. */
import type { PlateauSpec, ScheduleSpec } from './spec.ts';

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

/** What `Plateau` calls the mean training loss of an epoch. */
const TRAINING_LOSS = 'trainingLoss';

export function scheduledRate(schedule: ScheduleSpec, base: number, context: RateContext): number {
  if (schedule.name === 'plateau') return plateauRate(schedule, base, context);
  const n = context[schedule.unit];
  const share = (length: number): number => Math.min(1, n / length);
  const downTo = (minRate: number, left: number): number => base * left + Math.min(minRate, base) * (1 - left);
  switch (schedule.name) {
    case 'step':
      return base * schedule.factor ** Math.floor(n / schedule.every);
    case 'multiStep':
      return base * schedule.factor ** schedule.at.filter((point) => point <= n).length;
    case 'inverseTime':
      return base / (1 + n * schedule.decay);
    case 'exponential':
      return base * schedule.factor ** (n / schedule.every);
    case 'polynomial':
      return downTo(schedule.minRate, (1 - share(schedule.length)) ** schedule.power);
    case 'cosine':
      return downTo(schedule.minRate, (1 + Math.cos(Math.PI * share(schedule.length))) / 2);
    case 'warmup':
      return base * (1 - (1 - schedule.startFactor) * (1 - share(schedule.length)));
    case 'sequence':
      return sequenceRate(schedule, base, context);
  }
}

/** The validation scores that a schedule reads by name. */
export function scoresRead(schedule: ScheduleSpec | undefined): string[] {
  if (schedule?.name === 'sequence') return schedule.phases.flatMap((phase) => scoresRead(phase.schedule));
  return schedule?.name === 'plateau' && schedule.metric && schedule.metric !== TRAINING_LOSS ? [schedule.metric] : [];
}

/** The schedule with `metric` given to each plateau that names none. */
function watching(metric: string, schedule: ScheduleSpec): ScheduleSpec {
  if (schedule.name === 'plateau') return { ...schedule, metric: schedule.metric ?? metric };
  if (schedule.name !== 'sequence') return schedule;
  const phases = schedule.phases.map((phase) => ({ ...phase, schedule: watching(metric, phase.schedule) }));
  return { ...schedule, phases };
}

function sequenceRate({ phases, unit }: ScheduleSpec & { name: 'sequence' }, base: number, all: RateContext): number {
  let rate = base;
  let start = 0;
  // A phase that has had no validation yet must not take that for a run without any, and turn to the training loss.
  const defaultMetric = defaultMetricOf(all);
  for (const { schedule, length = Infinity } of phases) {
    const end = Math.min(all[unit], start + length);
    rate = scheduledRate(watching(defaultMetric, schedule), rate, {
      ...all,
      [unit]: end - start,
      validations: all.validations
        .filter((validation) => validation[unit] > start && validation[unit] <= end)
        .map((validation) => ({ ...validation, [unit]: validation[unit] - start })),
      epochLosses: unit === 'epoch' ? all.epochLosses.slice(start, end) : all.epochLosses,
    });
    if (all[unit] < start + length) break;
    start += length;
  }
  return rate;
}

function defaultMetricOf({ validations, higherIsBetter }: RateContext): string {
  return validations.length > 0 || 'loss' in higherIsBetter ? 'loss' : TRAINING_LOSS;
}

/** The figures that a plateau watches, oldest first, signed so that lower is better. */
function watchedFigures(name: string, { validations, higherIsBetter, epochLosses }: RateContext): readonly number[] {
  if (name === TRAINING_LOSS) return epochLosses;
  return validations
    .filter(({ scores }) => name in scores)
    .map(({ scores }) => (higherIsBetter[name] ? -scores[name] : scores[name]));
}

function plateauRate(plateau: PlateauSpec, base: number, context: RateContext): number {
  let rate = base;
  let best = Infinity;
  let stalled = 0;
  let cooling = 0;
  for (const figure of watchedFigures(plateau.metric ?? defaultMetricOf(context), context)) {
    const improved = figure < best - plateau.minDelta;
    if (improved) best = figure;
    stalled = improved || cooling > 0 ? 0 : stalled + 1;
    cooling = Math.max(0, cooling - 1);
    if (stalled > plateau.patience) {
      rate = Math.min(rate, Math.max(rate * plateau.factor, plateau.minRate));
      cooling = plateau.cooldown;
      stalled = 0;
    }
  }
  return rate;
}
