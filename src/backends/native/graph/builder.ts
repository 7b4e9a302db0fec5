import { type Shape, sameShape } from '../../../plan/plan.ts';
import type { Precision } from '../../contract.ts';
import { alignedArray } from '../system/memory.ts';
import type { InstructionSet } from '../vector/language.ts';
import {
  apply,
  type Buffer,
  type Expr,
  type ExprOp,
  integer,
  isLeaf,
  type Kernel,
  type Reducer,
  type Store,
} from './kernel.ts';
import { elementsOf, isFixed, rowMajor, sizeOf, valueAt } from './size.ts';
import { broadcast, isView, reshaped, restride, type Tensor, type View, viewOf, withLeaves } from './tensor.ts';
import { LINE_FLOATS } from './tiles.ts';
import { noteZeros } from './zeros.ts';

/** Rows whose length is a multiple of this would share a few sets of the cache, so each gets a spare line. */
export const CONFLICTING_FLOATS = 128;

export const growsWithRows = (shape: Shape): boolean => shape.some((length) => length < 0);

export interface Target extends Pick<InstructionSet, 'lanes' | 'registers'> {
  readonly threads: number;
  /** The most rows that one thread gets. */
  readonly rows: number;
  /** Whether other executors take part in `SumAcross`. */
  readonly hasPeers: boolean;
  readonly precision: Precision;
}

/** Collects the kernels of a plan. A tensor stays an expression, and so joins its reader's kernel, until it is stored. */
export class KernelBuilder {
  readonly kernels: Kernel[] = [];
  /** After each phase but the last, the values that the runner replaces with their sums over all executors. */
  readonly exchanged: Float32Array[] = [];
  readonly target: Target;
  /** Stamped on each new kernel. */
  origin: string | undefined;
  readonly #stored = new Map<Tensor, View>();

  constructor(target: Target) {
    this.target = target;
  }

  /** The most elements that a thread can have of this shape. */
  capacity(shape: Shape): number {
    return valueAt(elementsOf(shape), this.target.rows);
  }

  /** New memory in row-major order, without gaps. */
  dense(shape: Shape, perThread = growsWithRows(shape)): View {
    return viewOf({ perThread, size: elementsOf(shape) }, shape);
  }

  /** For a result to which the rows of `from` contribute: a copy for each thread, which `overThreads` then combines. */
  partial(shape: Shape, from: Shape): View {
    return this.dense(shape, growsWithRows(shape) || (growsWithRows(from) && this.target.threads > 1));
  }

  allocate(shape: Shape): View {
    const last = shape[shape.length - 1];
    if (!(growsWithRows(shape) && last > 0 && last % CONFLICTING_FLOATS === 0)) return this.dense(shape);
    const padded = shape.with(-1, last + LINE_FLOATS);
    return viewOf({ perThread: true, size: elementsOf(padded) }, shape, rowMajor(padded));
  }

  /** A tensor of these 32-bit words. */
  literal(words: Int32Array, shape: Shape): Tensor {
    if (words.every((word) => word === words[0])) return { shape, expr: integer(words[0]) };
    const array = alignedArray(Int32Array, words.length);
    array.set(words);
    const buffer: Buffer = { perThread: false, size: sizeOf(words.length), bound: { name: 'constant', array } };
    return viewOf(buffer, shape);
  }

  add(kernel: Omit<Kernel, 'origins' | 'phase'>): void {
    this.kernels.push({ ...kernel, phase: this.exchanged.length, origins: this.origin ? [this.origin] : [] });
  }

  store<Target extends View>(target: Target, value: Expr, options: Partial<Store> = {}): Target {
    if (!target.shape.includes(0))
      this.add({ shape: target.shape, stores: [{ access: target.expr.access, value, ...options }] });
    return target;
  }

  /** The tensor in memory, where it is put now unless it is there. */
  stored(tensor: Tensor): View {
    if (isView(tensor)) return tensor;
    const view = this.#stored.get(tensor) ?? this.copy(tensor);
    this.#stored.set(tensor, view);
    noteZeros(view.expr.access.buffer, tensor.expr);
    return view;
  }

  copy(tensor: Tensor): View {
    return this.store(this.allocate(tensor.shape), tensor.expr);
  }

  /** For a tensor with the rows first. A recurrent layer's sequence has them inside its steps, and so is copied. */
  withFixedStrides(tensor: Tensor): View {
    const view = this.stored(tensor);
    return view.expr.access.strides.every(isFixed) ? view : this.copy(view);
  }

  /** The tensor in a form that is cheap to read more than once. */
  settled(tensor: Tensor): Tensor {
    const { expr } = tensor;
    return expr.op === 'constant' || (isLeaf(expr) && !expr.lookup) ? tensor : this.stored(tensor);
  }

  reshape(tensor: Tensor, shape: Shape): Tensor {
    return reshaped(tensor, shape) ?? (reshaped(this.store(this.dense(tensor.shape), tensor.expr), shape) as View);
  }

  expand(tensor: Tensor, shape: Shape): Tensor {
    const repeats = !sameShape(elementsOf(tensor.shape), elementsOf(shape));
    return broadcast(repeats ? this.settled(tensor) : tensor, shape);
  }

  /** An operation on operands that broadcast to `shape`. */
  map(op: ExprOp, shape: Shape, ...operands: (Tensor | number)[]): Tensor {
    const parts = operands.map((operand) => (typeof operand === 'number' ? operand : this.expand(operand, shape).expr));
    return { shape, expr: apply(op, ...parts) };
  }

  /** The result keeps the axes, with the length 1. */
  reduce(reducer: Reducer, { shape, expr }: Tensor, axes: readonly number[]): Tensor {
    const kept = shape.map((length, axis) => (axes.includes(axis) ? 1 : length));
    const result = this.partial(kept, shape);
    const { access } = broadcast(result, shape).expr;
    this.add({ shape, reduced: axes, stores: [{ access, value: expr, reducer }] });
    return this.overThreads(result, reducer);
  }

  /** For a result that each thread has computed from its own rows, all of theirs combined, in their order. */
  overThreads(partial: View, reducer: Reducer = 'add'): Tensor {
    const { shape } = partial;
    if (!partial.expr.access.buffer.perThread || growsWithRows(shape)) return partial;
    const parts = Array.from(
      { length: this.target.threads },
      (_, thread): Expr => withLeaves(partial, shape, (access) => ({ ...access, thread })).expr,
    );
    return { shape, expr: parts.reduce((total, part) => apply(reducer, total, part)) };
  }

  /** `tensor` amid margins of `fill`. */
  pad(tensor: Tensor, before: readonly number[], after: readonly number[], fill: Expr): Tensor {
    if (![...before, ...after].some(Boolean)) return tensor;
    const whole = this.dense(tensor.shape.map((length, axis) => before[axis] + length + after[axis]));
    const part = (from: readonly number[], shape: Shape): View =>
      restride(
        whole,
        shape.map((length, along) => ({ length, along })),
        from.map((start) => sizeOf(start)),
      );
    // The interior comes first, so that it can join the kernel that makes its values.
    this.store(part(before, tensor.shape), tensor.expr);
    for (const [axis, length] of tensor.shape.entries()) {
      const from = before.map((margin, other) => (other < axis ? margin : 0));
      const slab = whole.shape.map((full, other) => (other < axis ? tensor.shape[other] : full));
      this.store(part(from, slab.with(axis, before[axis])), fill);
      this.store(part(from.with(axis, before[axis] + length), slab.with(axis, after[axis])), fill);
    }
    return whole;
  }
}
