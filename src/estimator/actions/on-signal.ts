import { constants } from 'node:os';
import { z } from 'zod';
import type { Trigger } from '../../../triggers/trigger.ts';
import { checkOptions } from '../../options/check.ts';
import { storeFor } from '../checkpoints.ts';
import type { Action, ActionContext } from './action.ts';

export interface CheckpointOnSignalOptions {
  /** After the checkpoint: exit as the signal would have (the default), return from `fit`, or keep training. */
  readonly afterwards?: 'exit' | 'return' | 'continue';
}

const schema = z.strictObject({ afterwards: z.enum(['exit', 'return', 'continue']).default('exit') });

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
type Signal = (typeof SIGNALS)[number];

/** Writes a checkpoint on Ctrl-C or SIGTERM. A second signal before that has its usual effect. */
export class CheckpointOnSignal implements Action {
  readonly when: Trigger = {
    fires: () => this.#received !== undefined,
    horizon: () => ({}),
    toString: () => 'CheckpointOnSignal',
  };
  readonly #afterwards: z.output<typeof schema>['afterwards'];
  #received: Signal | undefined;

  constructor(options?: CheckpointOnSignalOptions) {
    this.#afterwards = checkOptions('CheckpointOnSignal', schema, options).afterwards;
  }

  start(context: ActionContext): void {
    storeFor(context.fit.settings, 'CheckpointOnSignal');
    this.#listen();
  }

  run(context: ActionContext): void {
    const { fit } = context;
    fit.requestCheckpoint();
    if (this.#afterwards === 'continue') this.#listen();
    else fit.interrupt(String(this.#received));
  }

  /** @internal */
  release(): void {
    this.#stopListening();
    if (this.#received && this.#afterwards === 'exit') process.exit(128 + constants.signals[this.#received]);
  }

  readonly #onSignal = (signal: Signal): void => {
    this.#received = signal;
    this.#stopListening();
  };

  #listen(): void {
    this.#received = undefined;
    for (const signal of SIGNALS) process.on(signal, this.#onSignal);
  }

  #stopListening(): void {
    for (const signal of SIGNALS) process.off(signal, this.#onSignal);
  }
}
