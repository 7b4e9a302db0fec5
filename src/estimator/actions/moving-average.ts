import type { LayersModel } from '@tensorflow/tfjs';
import { z } from 'zod';
import { EveryEpoch } from '../../../triggers/index.ts';
import { bestValidation } from '../../../triggers/scores.ts';
import type { Trigger, Validation } from '../../../triggers/trigger.ts';
import { CheckpointStore } from '../../checkpoint/store.ts';
import { appended } from '../../history/list.ts';
import { checkArgument } from '../../options/registry.ts';
import type { Signature } from '../../plan/signature.ts';
import { join } from '../../storage/index.ts';
import { movingAverage, pruningMask } from '../../training/extras.ts';
import type { WeightState } from '../../training/protocol.ts';
import { toCheckpoint } from '../checkpoints.ts';
import { numericScores } from '../fit/step-recorder.ts';
import { loadIntoModel } from '../programs.ts';
import { trigger } from '../schemas.ts';
import { isBetter } from '../state.ts';
import type { Action, ActionContext } from './action.ts';
import { masked } from './prune.ts';

export interface MovingAverageOptions {
  /** Default 0.99. */
  readonly decay?: number;
  /** Before this many steps the average is the weights themselves. Default 0. */
  readonly startStep?: number;
  /** Default true: the decay starts at 0.1 and rises, so that the initial weights fade quickly. */
  readonly dynamic?: boolean;
  /** When the average is validated and checkpointed. Default: every epoch. */
  readonly when?: Trigger;
}

const schema = z.strictObject({
  decay: z.number().min(0).lt(1).default(0.99),
  startStep: z.int().min(0).default(0),
  dynamic: z.boolean().default(true),
  when: trigger.optional(),
});

const KEPT_CHECKPOINTS = 2;

/** Keeps an exponential moving average of the trained weights, which executors update after every step. */
export class MovingAverage implements Action {
  /** @internal */
  static readonly definition = { name: 'MovingAverage', schema };
  readonly when: Trigger;
  /** @internal */
  readonly extras = [movingAverage.key];
  readonly #options: z.output<typeof schema>;
  #validations: readonly Validation[] = [];
  #latest: { signature: Signature; weights: WeightState[] } | undefined;

  constructor(options: MovingAverageOptions = {}) {
    this.#options = checkArgument(MovingAverage.definition, options);
    this.when = options.when ?? new EveryEpoch();
  }

  /** The scores of the averaged weights, oldest first. */
  get validations(): readonly Validation[] {
    return this.#validations;
  }

  /** Copies the averaged weights into a model of the same layers, such as the estimator's own. */
  async applyTo(model: LayersModel): Promise<void> {
    if (!this.#latest) throw new Error('This MovingAverage holds no weights yet. Pass it to fit in `actions` first.');
    await loadIntoModel({ model }, this.#latest.signature, this.#latest.weights);
  }

  async start(context: ActionContext): Promise<void> {
    const { fit } = context;
    const { decay, startStep, dynamic } = this.#options;
    fit.decayAt = (steps) => {
      if (steps < startStep) return 0;
      return dynamic ? Math.min(decay, (1 + steps - startStep) / (10 + steps - startStep)) : decay;
    };
    this.#validations = (fit.state.training.actions.averageValidations ?? []) as Validation[];
    const weights = (await fit.weights()).map((weight, index) => {
      const { [movingAverage.key]: average = weight.values, ...others } = weight.extras;
      const { role } = fit.signature.weights[index];
      return {
        ...weight,
        extras: role === 'dense' || role === 'sparse' ? { ...others, [movingAverage.key]: average } : others,
      };
    });
    await fit.replace(weights);
  }

  async run(context: ActionContext): Promise<void> {
    const { fit, iteration, epoch, higherIsBetter } = context;
    if (fit.divergence) return;
    const weights = await this.#fetch(context);
    let best = false;
    if (fit.score) {
      const scores = numericScores(await fit.score(weights));
      const [[name, higher]] = Object.entries(higherIsBetter);
      const toBeat = bestValidation({ validations: this.#validations, higherIsBetter }, name).best?.scores[name];
      best = this.#validations.length === 0 || isBetter(scores[name], toBeat, higher);
      this.#validations = appended(this.#validations, { iteration, epoch, scores });
      fit.state.training.actions.averageValidations = this.#validations;
      for (const [score, value] of Object.entries(scores)) context.report(`average/${score}`, value);
    }
    if (fit.settings.modelDir) {
      const store = new CheckpointStore(join(fit.settings.modelDir, 'average'));
      if (!fit.state.training.actions.ownsAverageDir) await store.setAside();
      fit.state.training.actions.ownsAverageDir = true;
      const checkpoint = toCheckpoint(fit.settings, { training: fit.state.training, copies: {} }, weights);
      await store.write(checkpoint, { keep: KEPT_CHECKPOINTS, best });
    }
  }

  async finish(context: ActionContext): Promise<void> {
    await this.#fetch(context);
  }

  async #fetch({ fit }: ActionContext): Promise<WeightState[]> {
    const weights = (await fit.weights()).map(({ name, shape, values, extras }) => {
      const average = extras[movingAverage.key] ?? values;
      return { name, shape, values: masked(average, extras[pruningMask.key]), optimizerState: [], extras: {} };
    });
    this.#latest = { signature: fit.signature, weights };
    return weights;
  }
}
