import { z } from 'zod';
import { fold } from '../../history/list.ts';
import { checkOptions } from '../../options/check.ts';
import { type Interval, type RateContext, Schedule } from '../schedule.ts';

export interface PlateauOptions {
  /** A validation score, or `'trainingLoss'`. Default: the validation loss, or without validation the training loss. */
  metric?: string;
  /** The factor by which the rate is reduced. Default 0.1. */
  factor?: number;
  /** How many scores without improvement are tolerated; the next one reduces the rate. Default 10. */
  patience?: number;
  /** An improvement must be larger than this. Default 1e-4. */
  minDelta?: number;
  /** How many scores are ignored after a reduction. Default 0. */
  cooldown?: number;
  minRate?: number;
}

const schema = z.strictObject({
  metric: z.string().min(1).optional(),
  factor: z.number().gt(0).lt(1).default(0.1),
  patience: z.number().int().min(0).default(10),
  minDelta: z.number().min(0).default(1e-4),
  cooldown: z.number().int().min(0).default(0),
  minRate: z.number().min(0).default(0),
});
type PlateauSpec = z.output<typeof schema>;

/** What `Plateau` calls the mean training loss of an epoch. */
const TRAINING_LOSS = 'trainingLoss';

/** Reduces the rate when a score stops improving. */
export class Plateau extends Schedule {
  /** @internal */
  static readonly definition = { name: 'Plateau', savedAs: 'plateau', schema };

  constructor(options: PlateauOptions = {}) {
    const { name, savedAs } = Plateau.definition;
    const settings = checkOptions(name, schema, options);
    const scores = settings.metric && settings.metric !== TRAINING_LOSS ? [settings.metric] : [];
    super({ name: savedAs, ...settings }, (...args) => plateauRate(settings, ...args), scores);
  }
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

/** Lower scores are better. */
function afterScore(plateau: PlateauSpec, state: PlateauState, score: number): PlateauState {
  const { rate } = state;
  const improved = score < state.best - plateau.minDelta;
  const best = improved ? score : state.best;
  const stalled = improved || state.cooling > 0 ? 0 : state.stalled + 1;
  if (stalled <= plateau.patience) return { rate, best, stalled, cooling: Math.max(0, state.cooling - 1) };
  const cut = Math.min(rate, Math.max(rate * plateau.factor, plateau.minRate));
  return { rate: cut, best, stalled: 0, cooling: plateau.cooldown };
}

function plateauRate(plateau: PlateauSpec, base: number, context: RateContext, interval?: Interval): number {
  const { validations, higherIsBetter, epochLosses } = context;
  const name = plateau.metric ?? defaultMetricOf(context);
  const sign = higherIsBetter[name] ? -1 : 1;
  const { unit, start, end } = interval ?? { unit: 'epoch', start: -Infinity, end: Infinity };
  // The current phase's `end` advances with every step. It joins the cache key only once it excludes entries, or every
  // step would refold the whole list.
  const keyUpTo = (latest = 0): string => JSON.stringify([plateau, name, sign, base, unit, start, end < latest && end]);
  const initial: PlateauState = { rate: base, best: Infinity, stalled: 0, cooling: 0 };
  const isWithin = (position: number): boolean => position > start && position <= end;
  if (name === TRAINING_LOSS) {
    const isByEpoch = unit === 'epoch';
    return fold(epochLosses, keyUpTo(isByEpoch ? epochLosses.length : 0), initial, (state, loss, index) =>
      !isByEpoch || isWithin(index + 1) ? afterScore(plateau, state, loss) : state,
    ).rate;
  }
  return fold(validations, keyUpTo(validations.at(-1)?.[unit]), initial, (state, { scores, [unit]: position }) =>
    name in scores && isWithin(position) ? afterScore(plateau, state, sign * scores[name]) : state,
  ).rate;
}
