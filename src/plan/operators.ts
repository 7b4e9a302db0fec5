/**
 * Every operator that a plan may hold, with its attributes. A back end must compute them all. Attributes do not repeat
 * what the shapes of a node's values imply. Axes count from 0, and lists of axes are sorted.
 */

import type { Node, Value } from './plan.ts';

/** On float32. `Abs` and `Neg` take int32 too. `Round` rounds ties to even, and `Step` is 1 above zero and else 0. */
export const UNARY = [
  ...(['Abs', 'Neg', 'Sign', 'Step', 'Ceil', 'Floor', 'Round', 'Sqrt', 'Reciprocal', 'Exp', 'Log', 'Erf'] as const),
  ...(['Relu', 'Elu', 'Selu', 'Sigmoid', 'Softplus', 'Tanh'] as const),
  ...(['Sin', 'Cos', 'Tan', 'Asin', 'Acos', 'Atan', 'Sinh', 'Cosh', 'Asinh', 'Acosh', 'Atanh'] as const),
] as const;

/** On two float32 or two int32 values. `Div` takes only float32; `Mod` only int32, and has the divisor's sign. */
export const BINARY = ['Add', 'Sub', 'Mul', 'Div', 'Pow', 'Mod', 'Max', 'Min'] as const;

/** These return bool. */
export const PREDICATES = ['Equal', 'Greater', 'GreaterOrEqual', 'Less', 'LessOrEqual', 'IsNaN', 'IsInf'] as const;
export const LOGICAL = ['And', 'Or', 'Not'] as const;

export const REDUCTIONS = ['ReduceSum', 'ReduceMean', 'ReduceProd', 'ReduceMax', 'ReduceMin'] as const;

/** These have no attributes, and broadcast their operands as NumPy does. `Where` takes the condition first. */
export const ELEMENTWISE = [...UNARY, ...BINARY, ...PREDICATES, ...LOGICAL, 'Where'] as const;
export type ElementwiseOp = (typeof ELEMENTWISE)[number];
export type ReductionOp = (typeof REDUCTIONS)[number];

/**
 * Images have channels last, and filters are [...window, inputs of a group, outputs].
 *
 * | Operator | Inputs |
 * |---|---|
 * | `Convolve` | image, filter |
 * | `ConvolveInputGradient` | output gradient, filter |
 * | `ConvolveFilterGradient` | image, output gradient |
 * | `MaxPool`, `AveragePool` | image; the average leaves the padding out |
 * | `MaxPoolGradient` | output gradient, image, output; the first of equal maxima gets it |
 */
export const SPATIAL = [
  ...(['Convolve', 'ConvolveInputGradient', 'ConvolveFilterGradient'] as const),
  ...(['MaxPool', 'MaxPoolGradient', 'AveragePool'] as const),
] as const;
export type SpatialOp = (typeof SPATIAL)[number];

/** The lists have one entry for each spatial axis. */
export type Window = {
  readonly size: readonly number[];
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  readonly before: readonly number[];
  /** The padding that the last window reaches into; negative when it ends before the image does. */
  readonly after: readonly number[];
  readonly groups: number;
};

/** The index `fixed + perRow * rows` along an axis. */
export type AxisOffset = { readonly fixed: number; readonly perRow: number };

/**
 * One step of a `Scan`. Its nodes read only `states`, `slices`, `captured`, literals and each other, and `nextStates`
 * and `stacked` may be any of those. A body contains no `Scan`, and shares only literals with the enclosing plan.
 */
export interface ScanBody {
  readonly states: readonly Value[];
  /** This step's part of each sequence. */
  readonly slices: readonly Value[];
  /** Values from outside, the same at every step. */
  readonly captured: readonly Value[];
  readonly nodes: readonly Node[];
  readonly nextStates: readonly Value[];
  /** This step's part of each stack. */
  readonly stacked: readonly Value[];
}

type None = Readonly<Record<never, never>>;

export interface AttributesByOp
  extends Record<ElementwiseOp, None>,
    Record<ReductionOp, { readonly axes: readonly number[]; readonly keepDims: boolean }>,
    Record<SpatialOp, Window> {
  /** To the output's type. A float is truncated, and any non-zero number is true. */
  Cast: None;
  Clip: { readonly min: number; readonly max: number };
  LeakyRelu: { readonly alpha: number };

  /** No inputs: the int32 values 0, 1, 2 and so on. */
  Range: None;
  /** No inputs: the number of rows, as a float32 scalar. */
  RowCount: None;
  /**
   * Takes float32 values whose shapes do not grow with the rows, and returns each one's sum over all executors, or the
   * value itself where statistics are local. Every executor must reach these nodes in the same order, even without
   * rows.
   */
  SumAcross: None;

  Reshape: None;
  Expand: None;
  Tile: None;
  Transpose: { readonly perm: readonly number[] };
  Concat: { readonly axis: number };
  Split: { readonly axis: number };
  /** For every axis, the index of the first element and the step, which may be negative. */
  Slice: { readonly starts: readonly AxisOffset[]; readonly steps: readonly number[] };
  Pad: { readonly before: readonly number[]; readonly after: readonly number[]; readonly fill: number };

  /** Takes data and int32 indices. `batchDims` is 0 or `axis`: the number of leading axes that the two share. */
  Gather: { readonly axis: number; readonly batchDims: number };
  /** Takes rows [n, width] and ids [n], and adds row i to row ids[i] of [count, width]. A negative id drops its row. */
  SegmentSum: None;

  /** These return int32, without the axis. The first of equal extremes wins. */
  ArgMax: { readonly axis: number };
  ArgMin: { readonly axis: number };
  Softmax: { readonly axis: number };
  CumSum: { readonly axis: number; readonly exclusive: boolean; readonly reverse: boolean };

  /** The product of two matrices, plus a third input, if there is one, that broadcasts to it. */
  Gemm: { readonly transposeA: boolean; readonly transposeB: boolean };
  /** Products over the last two axes. The others broadcast. */
  MatMul: None;
  /** Without spaces or an ellipsis, and with its `->`. */
  Einsum: { readonly equation: string };

  /**
   * A loop from [...initial states, ...sequences, ...captured values] to [...final states, ...stacks]. Sequences and
   * stacks are [steps, ...shape of the body's value], and there is at least one of either. Step t reads index t of each
   * sequence and writes index t of each stack. With `reverse`, t runs downward.
   */
  Scan: { readonly reverse: boolean; readonly body: ScanBody };
}

export type Op = keyof AttributesByOp;
