import type { Progress } from '../../../triggers/trigger.ts';
import type { Action, ActionContext, FitControls } from '../actions/action.ts';
import { loadIntoModel, weightsOfModel } from '../programs.ts';
import type { FitParts } from './loop.ts';

/** Runs a fit's actions with the current weights in the user's model, and records what they request. */
export class ActionRunner {
  readonly controls: FitControls;
  stopReason: string | undefined;
  interrupted = false;
  readonly #actions: readonly Action[];
  readonly #parts: FitParts;
  #wantsCheckpoint = false;

  constructor(parts: FitParts) {
    const { settings, state, options, setup, supervisor, validation, emit } = parts;
    const { signature } = setup.program;
    this.#actions = options.actions ?? [];
    this.#parts = parts;
    this.controls = {
      settings,
      state,
      signature,
      weights: () => supervisor.weights(),
      replace: async (weights) => {
        await supervisor.replace(weights);
        await loadIntoModel(settings, signature, weights);
      },
      score: validation && ((weights) => supervisor.unloadIfLarge().then(() => validation.scorer.scores(weights))),
      requestCheckpoint: () => {
        this.#wantsCheckpoint = true;
      },
      interrupt: (reason) => {
        this.stopReason = reason;
        this.interrupted = true;
      },
      note: (message) => emit({ kind: 'note', message }),
    };
  }

  async call(hook: 'start' | 'run' | 'finish', progress: Progress): Promise<void> {
    const { settings, emit } = this.#parts;
    const due = this.#actions.filter((action) => (hook === 'run' ? action.when.fires(progress) : action[hook]));
    if (hook === 'run') due.sort((a, b) => Number(b.undoes ?? false) - Number(a.undoes ?? false));
    const context: ActionContext = {
      ...progress,
      model: settings.model,
      stop: (reason = 'an action') => {
        this.stopReason = reason;
      },
      report: (tag, value) => emit({ kind: 'scalar', iteration: progress.iteration, tag, value }),
      fit: this.controls,
    };
    for (const action of due) await this.withModel(() => action[hook]?.(context));
  }

  /** Runs the user's code with the current weights in the model. Training continues with any changes that it makes. */
  async withModel(use: () => unknown): Promise<void> {
    const { settings, setup, supervisor } = this.#parts;
    const { signature } = setup.program;
    await loadIntoModel(settings, signature, await supervisor.weights());
    await use();
    const before = await supervisor.weights();
    const { differingVariables } = await import('../../model/weights.ts');
    if (differingVariables(settings.model, signature, before).length === 0) return;
    const after = await weightsOfModel(settings, signature);
    await supervisor.replace(before.map((weight, index) => ({ ...weight, values: after[index].values })));
  }

  takeCheckpointRequest(): boolean {
    const wanted = this.#wantsCheckpoint;
    this.#wantsCheckpoint = false;
    return wanted;
  }
}
