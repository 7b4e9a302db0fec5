import { type Shape, sameShape } from '../../../plan/plan.ts';
import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import type { MatmulPrecision } from '../../contract.ts';
import { alignedArray } from '../system/memory.ts';
import type { InstructionSet } from '../vector/language.ts';
import {
  apply,
  type Buffer,
  type Expr,
  type ExprOp,
  IDENTITIES,
  integer,
  isLeaf,
  type Kernel,
  type KernelStore,
  type Reducer,
} from './kernel.ts';
import { elementsOf, isFixed, rowMajor, sizeFrom, valueAt } from './size.ts';
import { broadcast, isView, reshaped, subview, type Tensor, type View, viewOf, withLeaves } from './tensor.ts';
import { noteZeros } from './zeros.ts';

/** Rows whose length is a multiple of this would map to a few cache sets, so each is padded by a cache line. */
export const CONFLICTING_FLOATS = 128;

export const growsWithRows = (shape: Shape): boolean => shape.some((length) => length < 0);

export interface CodeTarget extends Pick<InstructionSet, 'lanes' | 'registers'> {
  readonly threads: number;
  /** The most rows that a kernel processes at once. */
  readonly rows: number;
  /** The most strips of `rows` rows that one thread processes. */
  readonly stripCount: number;
  /** Whether other executors take part in `SumAcross`. */
  readonly hasPeers: boolean;
  readonly precision: MatmulPrecision;
  /** Set where memory matters more than speed: weights are packed this many at a time, just before their use. */
  readonly mostPacked?: number;
}

/** Whether the rows are split among threads or strips, so that a sum over them needs partial sums. */
export const splitsRows = ({ threads, stripCount }: Pick<CodeTarget, 'threads' | 'stripCount'>): boolean =>
  threads * stripCount > 1;

/** Collects the kernels of a plan. Until a tensor is stored, it is an expression that its readers inline. */
export class KernelBuilder {
  readonly kernels: Kernel[] = [];
  /** After each phase but the last, the values that the runner replaces with their sums over all executors. */
  readonly exchanged: Float32Array[] = [];
  readonly target: CodeTarget;
  /** The layer name that each new kernel records. */
  origin: string | undefined;
  readonly #stored = new Map<Tensor, View>();
  readonly #cache = new Map<Tensor | Buffer, Map<string, unknown>>();

  constructor(target: CodeTarget) {
    this.target = target;
  }

  /** Calls `make` once for each source and JSON key, so that kernels share a padded, packed or transformed copy. */
  cached<Copy>(source: Tensor | Buffer, key: readonly unknown[], make: () => Copy): Copy {
    const copies = this.#cache.get(source) ?? new Map<string, unknown>();
    const text = JSON.stringify(key);
    this.#cache.set(source, copies);
    if (!copies.has(text)) copies.set(text, make());
    return copies.get(text) as Copy;
  }

  /** The most elements that a tensor of this shape can have on one thread. */
  capacity(shape: Shape): number {
    return valueAt(elementsOf(shape), this.target.rows);
  }

  /** New memory in row-major order, without gaps. */
  dense(shape: Shape, perThread = growsWithRows(shape)): View {
    return viewOf({ perThread, size: elementsOf(shape) }, shape);
  }

  /** For a result to which the rows of `from` contribute: a copy for each thread, which `overThreads` then combines. */
  partial(shape: Shape, from: Shape): View {
    return this.dense(shape, growsWithRows(shape) || (growsWithRows(from) && splitsRows(this.target)));
  }

  /** Like `partial`, for a result that kernels accumulate into, across all strips. */
  total(shape: Shape, reducer: Reducer = 'add'): View {
    const buffer = { perThread: splitsRows(this.target), size: elementsOf(shape), isTotal: true };
    return this.store(viewOf(buffer, shape), integer(IDENTITIES[reducer]));
  }

  allocate(shape: Shape): View {
    const last = shape[shape.length - 1];
    if (!(growsWithRows(shape) && last > 0 && last % CONFLICTING_FLOATS === 0)) return this.dense(shape);
    const padded = shape.with(-1, last + CACHE_LINE_FLOATS);
    return viewOf({ perThread: true, size: elementsOf(padded) }, shape, rowMajor(padded));
  }

  /** A constant tensor of these 32-bit words. */
  literal(words: Int32Array, shape: Shape): Tensor {
    if (words.every((word) => word === words[0])) return { shape, expr: integer(words[0]) };
    const array = alignedArray(Int32Array, words.length);
    array.set(words);
    const buffer: Buffer = { perThread: false, size: sizeFrom(words.length), bound: { name: 'constant', array } };
    return viewOf(buffer, shape);
  }

  add(kernel: Omit<Kernel, 'origins' | 'phase'>): void {
    this.kernels.push({ ...kernel, phase: this.exchanged.length, origins: this.origin ? [this.origin] : [] });
  }

  store<Target extends View>(target: Target, value: Expr, options: Partial<KernelStore> = {}): Target {
    if (!target.shape.includes(0))
      this.add({ shape: target.shape, stores: [{ access: target.expr.access, value, ...options }] });
    return target;
  }

  /** Materialises the tensor, unless it is already in memory. */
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

  /** Like `stored`, with strides independent of the row count. A recurrent layer's time-major sequence needs a copy. */
  withFixedStrides(tensor: Tensor): View {
    const view = this.stored(tensor);
    return view.expr.access.strides.every(isFixed) ? view : this.copy(view);
  }

  /** The tensor in a form that is cheap to read more than once. */
  reusable(tensor: Tensor): Tensor {
    const { expr } = tensor;
    return expr.op === 'constant' || (isLeaf(expr) && !expr.lookup) ? tensor : this.stored(tensor);
  }

  reshape(tensor: Tensor, shape: Shape): Tensor {
    const moved = reshaped(tensor, shape);
    if (moved) return moved;
    const spaced = this.allocate(shape);
    const copy = reshaped(spaced, tensor.shape) ? spaced : this.dense(shape);
    this.store(reshaped(copy, tensor.shape) as View, tensor.expr);
    return copy;
  }

  expand(tensor: Tensor, shape: Shape): Tensor {
    const repeats = !sameShape(elementsOf(tensor.shape), elementsOf(shape));
    return broadcast(repeats ? this.reusable(tensor) : tensor, shape);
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

  /** Combines the threads' partial results, in thread order. */
  overThreads(partial: View, reducer: Reducer = 'add'): Tensor {
    const { shape } = partial;
    const { perThread, isTotal } = partial.expr.access.buffer;
    if (!perThread || growsWithRows(shape)) return partial;
    const isWhole = isTotal || this.target.stripCount === 1;
    const own = isWhole ? partial : this.store(this.total(shape, reducer), partial.expr, { accumulate: reducer });
    const parts = Array.from(
      { length: this.target.threads },
      (_, thread): Expr => withLeaves(own, shape, (access) => ({ ...access, thread })).expr,
    );
    return { shape, expr: parts.reduce((total, part) => apply(reducer, total, part)) };
  }

  /** `tensor` padded with `fill`. */
  pad(tensor: Tensor, before: readonly number[], after: readonly number[], fill: Expr): Tensor {
    if (![...before, ...after].some(Boolean)) return tensor;
    return this.withPadding(tensor.shape, before, after, fill, (interior) => this.store(interior, tensor.expr));
  }

  /** New memory with margins of `fill`, around an interior of the shape `inner` that `write` fills. */
  withPadding(
    inner: Shape,
    before: readonly number[],
    after: readonly number[],
    fill: Expr,
    write: (interior: View) => void,
  ): View {
    const whole = this.dense(inner.map((length, axis) => before[axis] + length + after[axis]));
    // The interior comes first, so that it can be fused into the kernel that computes its values.
    write(subview(whole, before, inner));
    for (const [axis, length] of inner.entries()) {
      const from = before.map((margin, other) => (other < axis ? margin : 0));
      const slab = whole.shape.map((full, other) => (other < axis ? inner[other] : full));
      this.store(subview(whole, from, slab.with(axis, before[axis])), fill);
      this.store(subview(whole, from.with(axis, before[axis] + length), slab.with(axis, after[axis])), fill);
    }
    return whole;
  }
}
