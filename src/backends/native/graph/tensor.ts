/** A tensor is an expression for its elements. Rearranging the elements only changes the strides of its leaves. */
import type { Shape } from '../../../plan/plan.ts';
import { type Access, type Buffer, type Expr, isLeaf, leafMapper, subexpressionsOf } from './kernel.ts';
import {
  elementsOf,
  equal,
  ONE,
  overLength,
  plus,
  rowMajor,
  type Size,
  scaled,
  sizeFrom,
  sizeOfLength,
  times,
  timesLength,
  ZERO,
} from './size.ts';

export interface Tensor {
  readonly shape: Shape;
  readonly expr: Expr;
}

/** A tensor that is backed by a buffer, and so can be written to. */
export interface View extends Tensor {
  readonly expr: { readonly op: 'load'; readonly access: Access & { readonly buffer: Buffer } };
}

export function viewOf(buffer: Buffer, shape: Shape, strides: readonly Size[] = rowMajor(shape)): View {
  return { shape, expr: { op: 'load', access: { buffer, offset: ZERO, strides } } };
}

export function isView(tensor: Tensor): tensor is View {
  return isLeaf(tensor.expr) && tensor.expr.access.buffer !== undefined && !tensor.expr.lookup;
}

/** A tensor in which each element equals its index along `axis`. */
export function counter(shape: Shape, axis: number): Tensor {
  return { shape, expr: { op: 'load', access: { offset: ZERO, strides: shape.map(() => ZERO).with(axis, ONE) } } };
}

export function withLeaves<Kind extends Tensor>(tensor: Kind, shape: Shape, change: (access: Access) => Access): Kind {
  return { shape, expr: leafMapper((leaf) => ({ ...leaf, access: change(leaf.access) }))(tensor.expr) } as Kind;
}

/** One axis of a new view. A step along it moves `step` elements along the old axis `along`. */
export interface ViewAxis {
  readonly length: number;
  /** Absent for a broadcast axis. */
  readonly along?: number;
  readonly step?: number;
}

/** Covers transposing, broadcasting, slicing and sliding windows. `starts` has a start index for each old axis. */
export function restride<Kind extends Tensor>(
  tensor: Kind,
  axes: readonly ViewAxis[],
  starts: readonly Size[] = [],
): Kind {
  return withLeaves(
    tensor,
    axes.map(({ length }) => length),
    (access) => ({
      ...access,
      offset: starts.reduce((offset, start, axis) => plus(offset, times(start, access.strides[axis])), access.offset),
      strides: axes.map(({ along, step = 1 }) => (along === undefined ? ZERO : scaled(access.strides[along], step))),
    }),
  );
}

export const viewAxesOf = ({ shape }: Tensor): ViewAxis[] => shape.map((length, along) => ({ length, along }));

/** Broadcast axes of the same lengths. */
export const repeated = (...axes: readonly ViewAxis[]): ViewAxis[] => axes.map(({ length }) => ({ length }));

export function transposed<Kind extends Tensor>(tensor: Kind, perm: readonly number[]): Kind {
  const axes = perm.map((along) => ({ length: tensor.shape[along], along }));
  return restride(tensor, axes);
}

export function broadcast<Kind extends Tensor>(tensor: Kind, shape: Shape): Kind {
  const added = shape.length - tensor.shape.length;
  if (added === 0 && shape.every((length, axis) => length === tensor.shape[axis])) return tensor;
  return restride(
    tensor,
    shape.map((length, axis) => ({
      length,
      along: (tensor.shape[axis - added] ?? 1) === 1 ? undefined : axis - added,
    })),
  );
}

/** `length` elements of one axis, from `start` on. Either may be negative, for a multiple of the rows. */
export function narrowed<Kind extends Tensor>(tensor: Kind, axis: number, start: number, length: number): Kind {
  const starts = tensor.shape.map(() => ZERO).with(axis, sizeOfLength(start));
  return restride(tensor, viewAxesOf(tensor).with(axis, { length, along: axis }), starts);
}

/** The box of this shape whose first element is at `from`. */
export function subview(whole: View, from: readonly number[], shape: Shape): View {
  const starts = from.map((start) => sizeFrom(start));
  return restride(whole, viewAxesOf({ ...whole, shape }), starts);
}

/** The strides that visit the same elements in the same order under another shape, if there are any. */
export function reshapedStrides(strides: readonly Size[], from: Shape, to: Shape): Size[] | undefined {
  if (!equal(elementsOf(from), elementsOf(to))) return undefined;
  if (to.includes(0)) return to.map(() => ZERO);
  // Runs of axes that can be walked with one stride, innermost last.
  const runs: { length: Size; stride: Size }[] = [];
  for (const [axis, length] of from.entries()) {
    if (length === 1) continue;
    const outer = runs.at(-1);
    const joins = outer && equal(outer.stride, timesLength(strides[axis], length));
    if (joins) runs.pop();
    runs.push({ length: timesLength(joins ? outer.length : ONE, length), stride: strides[axis] });
  }
  const result: Size[] = [];
  for (const length of to.toReversed()) {
    const run = length === 1 ? undefined : runs.pop();
    result.unshift(run?.stride ?? ZERO);
    if (!run) continue;
    const left = overLength(run.length, length);
    if (!left) return undefined;
    if (!equal(left, ONE)) runs.push({ length: left, stride: timesLength(run.stride, length) });
  }
  return result;
}

/** Undefined where the elements would have to be copied first. */
export function reshaped<Kind extends Tensor>(tensor: Kind, shape: Shape): Kind | undefined {
  const stridesOf = ({ strides }: Access): Size[] | undefined => reshapedStrides(strides, tensor.shape, shape);
  if (![...subexpressionsOf([tensor.expr])].every((part) => !isLeaf(part) || stridesOf(part.access))) return undefined;
  return withLeaves(tensor, shape, (access) => ({ ...access, strides: stridesOf(access) as Size[] }));
}
