/** What each engine adds to a program. All of it is plain data. */

import type { Plan } from '../plan/plan.ts';
import type { Draw } from '../plan/random.ts';
import type { Program, Work } from './contract.ts';

export interface CompiledProgram extends Program {
  readonly engine: 'compiled';
  readonly work: Work;
  /** After the processor-independent passes. An executor's back end specialises it. */
  readonly plan: Plan;
  /** The plan's `random` inputs, by their index. */
  readonly draws: readonly Draw[];
  /** From weights to their constrained values. */
  readonly constraints?: Plan;
}

/** A tfjs loss name, a function of `tf.losses` or `tf.metrics`, or an export of the program's module. */
export interface LossReference {
  readonly from: 'name' | 'losses' | 'metrics' | 'module';
  readonly name: string;
}

export interface EagerProgram extends Program {
  readonly engine: 'tfjs';
  /** The model as JSON, without weights. */
  readonly topology: string;
  readonly losses: readonly LossReference[];
  readonly lossWeights?: readonly number[];
  readonly fromLogits: boolean;
  /** The absolute path of the module with custom layers and losses. */
  readonly module?: string;
}
