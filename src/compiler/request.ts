import type * as tf from '@tensorflow/tfjs';
import type { Program } from '../backends/contract.ts';
import type { LossSpec } from '../model/losses.ts';
import type { Passes } from './passes/index.ts';

export interface CompileRequest {
  readonly model: tf.LayersModel;
  readonly mode: 'train' | 'forward';
  /** One for each output. Absent in a program that only predicts. */
  readonly losses?: readonly LossSpec[];
  readonly lossWeights?: readonly number[];
  /** The cross-entropies take logits. */
  readonly fromLogits?: boolean;
  readonly engine: 'auto' | 'compiled' | 'tfjs';
  /** Names of weights that stay unchanged, beside those that the layers' own flags freeze. */
  readonly frozen?: ReadonlySet<string>;
  /** Sample or class weights apply, so a loss must return one value for each row. */
  readonly weightedRows?: boolean;
  /** Padded steps of a sequence output are left out of its loss, which tfjs itself does not do. */
  readonly masksPadding?: boolean;
  /** For an ensemble whose members each have a loss: see `src/model/members.ts`. */
  readonly folds?: number;
  /** The passes to run, for measuring and testing them. Default: all. */
  readonly passes?: Passes;
  /** The absolute path of a module with custom layers and losses, which executors import on the tfjs engine. */
  readonly module?: string;
  /** The shape of one row of each input. Required if the model's input shape has an unknown length. */
  readonly inputShapes?: readonly (readonly number[] | undefined)[];
  /** The shape of one row of the labels of each custom loss. Default: that of the output. */
  readonly labelShapes?: readonly (readonly number[] | undefined)[];
}

/** The row count and the layer name of the embedding table in which an input's values are looked up. */
export interface InputIds {
  readonly count: number;
  readonly owner: string;
}

/** A table with more rows than float32 can index exactly, whose ids are nevertheless cast to float32. */
export interface RoundedIds extends InputIds {
  /** The input or layer that casts the ids to float32. */
  readonly through: string;
}

export interface Compiled {
  readonly program: Program;
  /** Why `'auto'` chose the tfjs engine. */
  readonly fallbackReason?: string;
  /** The plan, as text. */
  describe(): string;
  readonly inputIds: readonly (InputIds | undefined)[];
  readonly roundedIds: readonly (RoundedIds | undefined)[];
  /** One for each output whose padding could not be left out of the loss. */
  readonly paddingWarnings: readonly string[];
}
