/** A specialised plan: ONNX models, the buffers that they read and write, and the kernels between them. */

import type { InputKind, ResultKind } from '../../plan/plan.ts';

/** Which of a runner's buffers a graph reads or writes. A `carried` value goes from one graph or kernel to a later one. */
export type BufferKind = InputKind | ResultKind | 'rows' | 'carried';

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

/** The name of an extra first output, which stops the Node binding from copying the others: see `session.ts`. */
export const DECOY = 'decoy';

/** Begins the operator of a node that this back end computes itself, between two graphs. */
export const KERNEL_PREFIX = 'kernel.';

/**
 * Work for one of this back end's own kernels, on `carried` values. Gradients, places and the image of `findMaxima` are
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
