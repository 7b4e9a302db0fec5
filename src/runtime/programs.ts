/** What each engine adds to a program. All of it is plain data. */

import type { Program } from './contract.ts';
import type { Draw } from './random.ts';

/** Which of a runner's buffers a graph reads or writes. A `carried` value goes from one stage to a later one. */
export type BufferKind =
  | 'input'
  | 'label'
  | 'weight'
  | 'random'
  | 'rows'
  | 'rowWeights'
  | 'penaltyScale'
  | 'output'
  | 'losses'
  | 'objective'
  | 'gradient'
  | 'sparseIds'
  | 'sparseRows'
  | 'assigned'
  | 'carried';

export interface Binding {
  /** The name in the ONNX graph. */
  readonly name: string;
  readonly kind: BufferKind;
  /** Counts within the kind. Whatever belongs to a weight goes by the weight's place in the signature. */
  readonly index: number;
  readonly dtype: 'float32' | 'int32' | 'int64' | 'bool';
  /** A negative length `-k` stands for k times the number of rows. */
  readonly shape: readonly number[];
}

/** Every graph's first output, which is there only to be refused: see `compiled/session.ts`. */
export const DECOY = 'decoy';

export interface Graph {
  readonly onnx: Uint8Array;
  readonly inputs: readonly Binding[];
  readonly outputs: readonly Binding[];
}

export interface CompiledProgram extends Program {
  readonly engine: 'compiled';
  /** One for each stage, in standard operators. */
  readonly graphs: readonly Graph[];
  /** Faster graphs for a model with convolutions or pooling, by the size of the output of `probe` on an executor. */
  readonly blocked?: { readonly probe: Uint8Array; readonly graphs: Readonly<Record<number, readonly Graph[]>> };
  readonly draws: readonly Draw[];
  /** From weights to their constrained values. */
  readonly constraints?: Graph;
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
