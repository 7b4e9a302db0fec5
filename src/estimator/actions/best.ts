import { z } from 'zod';
import { NewBest } from '../../../triggers/index.ts';
import type { Trigger } from '../../../triggers/trigger.ts';
import { checkArgument } from '../../options/registry.ts';
import { saveEstimator } from '../saved-model.ts';
import type { Action, ActionContext } from './action.ts';

export interface BestOptions {
  /** The validation score to compare. Default: the first metric, else `loss`. */
  readonly metric?: string;
}

const bestSchema = z.strictObject({ metric: z.string().optional() });

/** Saves the estimator to `dir` whenever a validation gives a new best score. */
export class ExportBest implements Action {
  /** @internal */
  static readonly definition = { name: 'ExportBest', schema: bestSchema.extend({ dir: z.string().min(1) }) };
  readonly when: Trigger;
  readonly #dir: string;

  constructor(options: BestOptions & { readonly dir: string }) {
    const { dir, metric } = checkArgument(ExportBest.definition, options);
    this.when = new NewBest({ metric });
    this.#dir = dir;
  }

  run(context: ActionContext): Promise<void> {
    return saveEstimator(context.fit.settings, this.#dir);
  }
}

/** Ends the fit with the weights of its best validation. Checkpoints store them, so this works across a resume. */
export class RestoreBestWeights implements Action {
  /** @internal */
  static readonly definition = { name: 'RestoreBestWeights', schema: bestSchema };
  readonly when: Trigger;
  /** @internal */
  readonly extras = ['best'];
  #inherited: readonly Float32Array[] | undefined;

  constructor(options?: BestOptions) {
    this.when = new NewBest(checkArgument(RestoreBestWeights.definition, options));
  }

  start(context: ActionContext): void {
    this.#inherited = context.fit.state.copies.best;
  }

  async run(context: ActionContext): Promise<void> {
    const { fit } = context;
    fit.state.copies.best = (await fit.weights()).map(({ values }) => values);
  }

  async finish(context: ActionContext): Promise<void> {
    const { fit } = context;
    const { best } = fit.state.copies;
    if (!best) return;
    if (best === this.#inherited) fit.note('No validation beat the earlier best, so its weights are restored.');
    await fit.replace((await fit.weights()).map((weight, index) => ({ ...weight, values: best[index] })));
  }
}
