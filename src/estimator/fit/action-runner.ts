import type { Progress } from '../../../triggers/trigger.ts';
import type { Signature } from '../../plan/signature.ts';
import type { FitEvent } from '../../summary/events.ts';
import type { Supervisor } from '../../training/supervisor.ts';
import type { Action, ActionContext, FitControls } from '../actions/action.ts';
import { loadIntoModel, modelHolds, weightsOfModel } from '../programs.ts';
import type { Scorer } from '../scorer.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { EstimatorState } from '../state.ts';

interface Surroundings {
  readonly settings: EstimatorSettings;
  readonly memory: EstimatorState;
  readonly signature: Signature;
  readonly session: Supervisor;
  readonly scorer?: Scorer;
  readonly emit: (event: FitEvent) => void;
}

/** Runs a fit's actions with the current weights in the user's model, and notes what they ask for. */
export class ActionRunner {
  readonly controls: FitControls;
  stopReason: string | undefined;
  interrupted = false;
  readonly #actions: readonly Action[];
  readonly #surroundings: Surroundings;
  #wantsCheckpoint = false;

  constructor(actions: readonly Action[], surroundings: Surroundings) {
    const { settings, memory, signature, session, scorer, emit } = surroundings;
    this.#actions = actions;
    this.#surroundings = surroundings;
    this.controls = {
      settings,
      memory,
      signature,
      weights: () => session.weights(),
      replace: async (weights) => {
        await session.replace(weights);
        await loadIntoModel(settings, signature, weights);
      },
      score: scorer && ((weights) => session.makeRoom().then(() => scorer.scores(weights))),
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
    const { settings, emit } = this.#surroundings;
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
    for (const action of due) await this.lendModel(() => action[hook]?.(context));
  }

  /** Runs the user's code with the current weights in the model, and trains on from whatever it leaves there. */
  async lendModel(use: () => unknown): Promise<void> {
    const { settings, signature, session } = this.#surroundings;
    await loadIntoModel(settings, signature, await session.weights());
    await use();
    const before = await session.weights();
    if (await modelHolds(settings, signature, before)) return;
    const after = await weightsOfModel(settings, signature);
    await session.replace(before.map((weight, index) => ({ ...weight, values: after[index].values })));
  }

  takeCheckpointRequest(): boolean {
    const wanted = this.#wantsCheckpoint;
    this.#wantsCheckpoint = false;
    return wanted;
  }
}
