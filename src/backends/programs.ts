/** What each engine adds to a program. All of it is plain data. */

import type { Draw } from '../plan/random.ts';
import type { Program } from './contract.ts';

/** Which of a runner's buffers a graph reads or writes. A `carried` value goes from one graph or kernel to a later one. */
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

/**
 * Work for one of the runtime's own kernels, on `carried` values. Gradients, places and the image of `findMaxima` are
 * blocked; other images are padded, with channels last; a filter is [outputs, height, padded run].
 *
 * | Kernel | Inputs | Output |
 * |---|---|---|
 * | `findMaxima` | image | places: for each window, the pixel of its maximum |
 * | `filterGradient` | image, pooled gradient, places | filter |
 * | `inputGradient` | filter, pooled gradient, places | image |
 */
export interface KernelCall {
  readonly op: 'findMaxima' | 'filterGradient' | 'inputGradient';
  readonly inputs: readonly Binding[];
  readonly output: Binding;
  /** The window's `size` and `strides`, and the `area` of the convolution's output. Each is a height and a width. */
  readonly attributes: { readonly block: number } & Readonly<Record<'size' | 'strides' | 'area', readonly number[]>>;
}

/** A line of a filter, its width times its inputs, filled up to whole vectors. */
export function paddedRun(floats: number): number {
  return 4 * Math.ceil(floats / 4);
}

export interface Graph {
  readonly onnx: Uint8Array;
  readonly inputs: readonly Binding[];
  readonly outputs: readonly Binding[];
  /** These run after it, in order. A graph without any ends its stage. */
  readonly kernels: readonly KernelCall[];
}

/** Graphs by the size of the output of `probe` on an executor. */
export type GraphsByBlock = Readonly<Record<number, readonly Graph[]>>;

export interface CompiledProgram extends Program {
  readonly engine: 'compiled';
  /** One for each stage, in standard operators. */
  readonly graphs: readonly Graph[];
  /** Faster graphs for a model with convolutions or pooling, and where they apply, ones that use the kernels too. */
  readonly blocked?: { readonly probe: Uint8Array; readonly graphs: GraphsByBlock; readonly sparse?: GraphsByBlock };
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
