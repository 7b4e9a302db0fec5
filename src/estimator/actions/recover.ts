import { z } from 'zod';
import type { Progress, Trigger } from '../../../triggers/trigger.ts';
import { checkArgument } from '../../options/registry.ts';
import type { WeightState } from '../../training/protocol.ts';
import type { Action, ActionContext } from './action.ts';
import { masked } from './prune.ts';

export interface RecoverOptions {
  /** A batch's loss above this counts as exploding. NaN and infinity always do. */
  readonly lossAbove?: number;
  /** `lossAbove` applies from this step on, since early losses are high. Default 0. */
  readonly begin?: number;
  /** How many recoveries are allowed. The next divergence fails the fit. Default 3. */
  readonly maxTrials?: number;
  /** Steps between the copies of the weights that it can roll back to. Default 100. */
  readonly keepEvery?: number;
}

const schema = z.strictObject({
  lossAbove: z.number().optional(),
  begin: z.int().min(0).default(0),
  maxTrials: z.int().min(1).default(3),
  keepEvery: z.int().min(1).default(100),
});

interface Copy {
  readonly iteration: number;
  readonly weights: readonly WeightState[];
}

/**
 * After a NaN or exploding loss, rolls back to earlier weights and optimizer state, and continues with the next batch.
 * The data is not rewound, because the same batches would diverge again.
 */
export class RecoverFromDivergence implements Action {
  /** @internal */
  static readonly definition = { name: 'RecoverFromDivergence', schema };
  readonly when: Trigger;
  /** @internal */
  readonly undoes = true;
  readonly #options: z.output<typeof schema>;
  /** A step's loss is computed before its update, so a copy is trusted only once later steps have gone well. */
  #copies: { trusted: Copy; candidate: Copy } | undefined;

  constructor(options?: RecoverOptions) {
    this.#options = checkArgument(RecoverFromDivergence.definition, options);
    const { lossAbove, begin, keepEvery } = this.#options;
    this.when = {
      fires: (progress) => this.#hasDiverged(progress) || progress.iteration % keepEvery === 0,
      horizon: ({ iteration }) => {
        const nextCopy = (Math.floor(iteration / keepEvery) + 1) * keepEvery;
        return iteration + 1 < begin
          ? { iteration: Math.min(nextCopy, begin - 1) }
          : { iteration: nextCopy, lossAbove };
      },
      toString: () => 'RecoverFromDivergence',
    };
  }

  async start(context: ActionContext): Promise<void> {
    const { fit, iteration } = context;
    const copy = { iteration, weights: await fit.weights() };
    this.#copies = { trusted: copy, candidate: copy };
  }

  async run(context: ActionContext): Promise<void> {
    const { fit, iteration, loss } = context;
    const current = await fit.weights();
    const { trusted, candidate } = this.#copies as { trusted: Copy; candidate: Copy };
    if (!this.#hasDiverged(context)) {
      this.#copies = { trusted: candidate, candidate: { iteration, weights: current } };
      return;
    }
    const { actions } = fit.state.training;
    const trials = Number(actions.divergences ?? 0) + 1;
    actions.divergences = trials;
    await fit.replace(trusted.weights.map((weight, index) => restored(weight, current[index])));
    if (trials > this.#options.maxTrials) {
      throw new Error(
        `The loss became ${loss} at step ${iteration}, and all ${this.#options.maxTrials} recoveries are used. ` +
          'Lower the learning rate, set `clipNorm`, or scale the features.',
      );
    }
    this.#copies = { trusted, candidate: trusted };
    fit.divergence = undefined;
    fit.note(`The loss became ${loss} at step ${iteration}; going on from the weights of step ${trusted.iteration}.`);
  }

  #hasDiverged({ loss, iteration }: Progress): boolean {
    const { lossAbove = Infinity, begin } = this.#options;
    return loss !== undefined && (!Number.isFinite(loss) || (iteration >= begin && loss > lossAbove));
  }
}

/** Keeps the newest pruning mask, because pruning follows the step count, which is not rolled back. */
function restored(earlier: WeightState, current: WeightState): WeightState {
  const { mask } = current.extras;
  const extras = { ...current.extras, ...earlier.extras, ...(mask && { mask }) };
  return { ...earlier, values: masked(earlier.values, mask), extras };
}
