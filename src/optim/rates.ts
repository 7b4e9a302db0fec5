/** The learning rate as a pure function of the run so far, so that a resumed run needs no schedule state. */
import { fold } from '../history/list.ts';
import type { PlateauSpec, ScheduleSpec, Unit } from './spec.ts';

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

/** The part of the run that a phase of a sequence sees: from after `start` up to `end`. */
interface Span {
  readonly unit: Unit;
  readonly start: number;
  readonly end: number;
}

export function scheduledRate(schedule: ScheduleSpec, base: number, context: RateContext, span?: Span): number {
  if (schedule.name === 'plateau') return plateauRate(schedule, base, context, span);
  const n = span ? span.end - span.start : context[schedule.unit];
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
      return sequenceRate(schedule, base, context, span ?? { unit: schedule.unit, start: 0, end: n });
  }
}

/** The validation scores that a schedule reads by name. */
export function scoresRead(schedule: ScheduleSpec | undefined): string[] {
  if (schedule?.name === 'sequence') return schedule.phases.flatMap((phase) => scoresRead(phase.schedule));
  return schedule?.name === 'plateau' && schedule.metric && schedule.metric !== TRAINING_LOSS ? [schedule.metric] : [];
}

function sequenceRate(
  { phases }: ScheduleSpec & { name: 'sequence' },
  base: number,
  context: RateContext,
  whole: Span,
): number {
  let rate = base;
  let { start } = whole;
  for (const { schedule, length = Infinity } of phases) {
    rate = scheduledRate(schedule, rate, context, {
      unit: whole.unit,
      start,
      end: Math.min(whole.end, start + length),
    });
    if (whole.end < start + length) break;
    start += length;
  }
  return rate;
}

function defaultMetricOf({ validations, higherIsBetter }: RateContext): string {
  return validations.length > 0 || 'loss' in higherIsBetter ? 'loss' : TRAINING_LOSS;
}

interface PlateauState {
  readonly rate: number;
  readonly best: number;
  readonly stalled: number;
  readonly cooling: number;
}

/** Lower figures are better. */
function afterFigure(plateau: PlateauSpec, state: PlateauState, figure: number): PlateauState {
  const { rate } = state;
  const improved = figure < state.best - plateau.minDelta;
  const best = improved ? figure : state.best;
  const stalled = improved || state.cooling > 0 ? 0 : state.stalled + 1;
  if (stalled <= plateau.patience) return { rate, best, stalled, cooling: Math.max(0, state.cooling - 1) };
  const cut = Math.min(rate, Math.max(rate * plateau.factor, plateau.minRate));
  return { rate: cut, best, stalled: 0, cooling: plateau.cooldown };
}

function plateauRate(plateau: PlateauSpec, base: number, context: RateContext, span?: Span): number {
  const { validations, higherIsBetter, epochLosses } = context;
  const name = plateau.metric ?? defaultMetricOf(context);
  const sign = higherIsBetter[name] ? -1 : 1;
  const { unit, start, end } = span ?? { unit: 'epoch', start: -Infinity, end: Infinity };
  // An end that cuts nothing off moves with every step, and must not make each step read the list anew.
  const keyUpTo = (latest = 0): string => JSON.stringify([plateau, name, sign, base, unit, start, end < latest && end]);
  const initial: PlateauState = { rate: base, best: Infinity, stalled: 0, cooling: 0 };
  const isWithin = (place: number): boolean => place > start && place <= end;
  if (name === TRAINING_LOSS) {
    const isByEpoch = unit === 'epoch';
    return fold(epochLosses, keyUpTo(isByEpoch ? epochLosses.length : 0), initial, (state, loss, index) =>
      !isByEpoch || isWithin(index + 1) ? afterFigure(plateau, state, loss) : state,
    ).rate;
  }
  return fold(validations, keyUpTo(validations.at(-1)?.[unit]), initial, (state, { scores, [unit]: place }) =>
    name in scores && isWithin(place) ? afterFigure(plateau, state, sign * scores[name]) : state,
  ).rate;
}
