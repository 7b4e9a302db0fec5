import type { LayersModel } from '@tensorflow/tfjs';
import type { Progress, Trigger } from '../../../triggers/trigger.ts';
import type { Signature } from '../../plan/signature.ts';
import type { Scores } from '../../summary/events.ts';
import type { WeightState } from '../../training/protocol.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { EstimatorState } from '../state.ts';

/** Work for the driver during a fit. Training waits for it. */
export interface Action {
  readonly when: Trigger;
  run(context: ActionContext): unknown;
  /** Before the first step. */
  start?(context: ActionContext): unknown;
  /** After the last step and the last checkpoint, unless the fit failed. */
  finish?(context: ActionContext): unknown;
  /** @internal The names of its extras and copies of the weights. A fit drops any that no action lists here. */
  readonly extras?: readonly string[];
  /** @internal Whether it may undo a step. If so it runs first, so that no other action sees diverged weights. */
  readonly undoes?: boolean;
  /** @internal Called after the fit has released everything else, however it ended. */
  release?(): void;
}

export interface ActionContext extends Progress {
  /** Holds the current weights. If the action changes them, training continues from the changed ones. */
  readonly model: LayersModel;
  /** Ends the fit after this step. */
  stop(reason?: string): void;
  /** Adds a figure to the training summary. */
  report(tag: string, value: number): void;
  /** @internal */
  readonly fit: FitControls;
}

export interface Divergence {
  readonly iteration: number;
  readonly what: string;
}

/** The access that built-in actions have and a user's actions do not. */
export interface FitControls {
  readonly settings: EstimatorSettings;
  readonly state: EstimatorState;
  readonly signature: Signature;
  /** When set, executors keep a moving `average` of each weight, with the decay that this returns for a step. */
  decayAt?: (iteration: number) => number;
  /** When set, validation scores the weights that this returns instead of the current ones. */
  validated?: (weights: readonly WeightState[]) => readonly WeightState[];
  /** Set after a step whose loss or gradient was not finite. The fit fails unless an action clears it. */
  divergence?: Divergence;
  weights(): Promise<readonly WeightState[]>;
  replace(weights: readonly WeightState[]): Promise<void>;
  /** Absent without validation data. */
  readonly score?: (weights: readonly Pick<WeightState, 'values'>[]) => Promise<Scores>;
  /** Writes a checkpoint once this step's actions are done. */
  requestCheckpoint(): void;
  /** Like `stop`, but leaves the fit unfinished, so that a resume completes it. */
  interrupt(reason: string): void;
  note(message: string): void;
}
