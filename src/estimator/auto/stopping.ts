/** When the default model is validated, which of its averaged weights are kept, and when its fit ends. */
import type { Progress, Trigger, Validation } from '../../../triggers/trigger.ts';
import { fold } from '../../history/list.ts';
import { movingAverage } from '../../training/extras.ts';
import type { WeightState } from '../../training/protocol.ts';
import type { Action, ActionContext } from '../actions/action.ts';
import { numericScores } from '../fit/step-recorder.ts';
import { isBetter } from '../state.ts';

/**
 * Later weights are preferred while their loss is within this fraction of the lowest. With folds, each row is scored by
 * one network, which overfits sooner than the mean of all the networks does.
 */
const LOSS_TOLERANCE = { heldOut: 0.003, folds: 0.025 };
/** The gap between validations, as a fraction of the epochs so far. */
const VALIDATION_GROWTH = 0.12;
const PATIENCE = { share: 0.5, epochs: 3 };
/** The average spans about two epochs, clamped to this range of steps. */
const AVERAGED = { epochs: 2, minSteps: 30, maxSteps: 2000 };

type History = Pick<Progress, 'validations' | 'higherIsBetter'>;

/** How validations are compared. */
export interface Criterion {
  readonly score: string;
  readonly folds: number;
}

/** The validation whose weights become the final model. */
export function keptValidation(
  { validations, higherIsBetter }: History,
  { score, folds }: Criterion,
): Validation | undefined {
  const tolerance = folds > 1 ? LOSS_TOLERANCE.folds : LOSS_TOLERANCE.heldOut;
  const key = `kept ${higherIsBetter[score]} ${tolerance} ${score}`;
  const none: { kept?: Validation; best?: number } = {};
  return fold(validations, key, none, ({ kept, best }, validation) => {
    const value = validation.scores[score];
    if (isBetter(value, best, higherIsBetter[score])) return { kept: validation, best: value };
    return { kept: score === 'loss' && value <= (best as number) * (1 + tolerance) ? validation : kept, best };
  }).kept;
}

/** Validates less and less often: a validation costs a good part of an epoch, and later epochs change less. */
export function growingIntervals(lastEpoch: number): Trigger {
  return {
    fires({ epoch, epochEnded, iteration, validations }) {
      const latest = validations.at(-1) ?? { epoch: 0, iteration: 0 };
      const due = latest.epoch + Math.max(1, Math.floor(VALIDATION_GROWTH * latest.epoch));
      return epochEnded && (latest.iteration === iteration || epoch >= Math.min(due, lastEpoch));
    },
    horizon: () => ({}),
    toString: () => 'ever more epochs',
  };
}

/** Early stopping whose patience grows with the epoch of the last improvement. */
export function stalledTrigger(criterion: Criterion): Trigger {
  const { score } = criterion;
  return {
    scores: [score],
    fires(progress) {
      const [kept, latest] = [keptValidation(progress, criterion), progress.validations.at(-1)];
      return latest !== undefined && latest.epoch > (kept?.epoch ?? 0) * (1 + PATIENCE.share) + PATIENCE.epochs;
    },
    horizon: () => ({}),
    toString: () => `no more gain in ${score}`,
  };
}

const averaged = (weights: readonly WeightState[]): WeightState[] =>
  weights.map((weight) => ({ ...weight, values: weight.extras[movingAverage.key] ?? weight.values }));

/** Validates a moving average of the weights. The fit ends with the average that `criterion` picks, else the last. */
export function keepAverage(stepsPerEpoch: number, criterion: Criterion | undefined): Action {
  const steps = Math.min(AVERAGED.maxSteps, Math.max(AVERAGED.minSteps, AVERAGED.epochs * stepsPerEpoch));
  const isKept = (history: History, iteration: number): boolean =>
    criterion !== undefined && keptValidation(history, criterion)?.iteration === iteration;
  const keep = async ({ fit }: ActionContext): Promise<readonly Float32Array[]> =>
    averaged(await fit.weights()).map(({ values }) => values);

  /** A fit ended by a time limit or a signal may have stopped between validations. */
  const endsAtItsBest = async (context: ActionContext): Promise<boolean> => {
    const { fit, iteration, epoch, validations, higherIsBetter } = context;
    if (!fit.score || validations.at(-1)?.iteration === iteration) return false;
    const scores = numericScores(await fit.score(averaged(await fit.weights())));
    return isKept({ higherIsBetter, validations: [...validations, { iteration, epoch, scores }] }, iteration);
  };

  return {
    extras: [movingAverage.key, 'best'],
    when: { fires: (progress) => isKept(progress, progress.iteration), horizon: () => ({}) },
    async start({ fit }) {
      // At first the average is short, so that the initial weights fade quickly.
      fit.decayAt = (step) => Math.min(1 - 1 / steps, (1 + step) / (10 + step));
      fit.validated = averaged;
      const weights = (await fit.weights()).map((weight, index) => {
        const isTrained = ['dense', 'sparse'].includes(fit.signature.weights[index].role);
        return isTrained ? { ...weight, extras: { [movingAverage.key]: weight.values, ...weight.extras } } : weight;
      });
      await fit.replace(weights);
    },
    async run(context) {
      context.fit.state.copies.best = await keep(context);
    },
    async finish(context) {
      const { fit } = context;
      const earlier = criterion === undefined || (await endsAtItsBest(context)) ? undefined : fit.state.copies.best;
      const kept = earlier ?? (await keep(context));
      await fit.replace((await fit.weights()).map((weight, index) => ({ ...weight, values: kept[index] })));
      const epoch = earlier && keptValidation(context, criterion as Criterion)?.epoch;
      fit.note(`The model has the averaged weights of ${epoch === undefined ? 'the last step' : `epoch ${epoch}`}.`);
    },
  };
}
