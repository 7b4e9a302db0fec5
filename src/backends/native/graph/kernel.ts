/**
 * A kernel is a nest of loops with some stores in its body. Every element has 32 bits. Each thread runs the plan on its
 * own rows, and a value without a row axis is computed once, with its loops divided among the threads.
 */
import type { Shape } from '../../../plan/plan.ts';
import type { FUNCTIONS } from '../vector/functions.ts';
import { bitsOf, type PairOp, type VectorOp } from '../vector/language.ts';
import { equal, type Size } from './size.ts';

export interface Buffer {
  /** Each thread has its own copy or, in a bound buffer, its own rows. */
  readonly perThread: boolean;
  /** In elements. For a per-thread buffer, the size of one thread's part. */
  readonly size: Size;
  /** All strips of a thread accumulate into this buffer. Any other per-thread buffer holds the values of one strip. */
  readonly isTotal?: boolean;
  /** The array that the runner reads or writes. An unbound buffer is allocated in scratch memory. */
  readonly bound?: { readonly name: string; readonly array: Float32Array | Int32Array };
}

/** The element `offset + strides · position` of a buffer. Without a buffer, the value is that index itself. */
export interface Access {
  readonly buffer?: Buffer;
  readonly offset: Size;
  readonly strides: readonly Size[];
  /** The thread whose copy is accessed. Default: the running thread. */
  readonly thread?: number;
  /** Inside a loop, the stride from one iteration to the next. */
  readonly perIteration?: Size;
}

/** Adds `index * stride` to an access. An index outside `0 ≤ index < length` is reported and replaced with 0. */
export interface Indirection {
  readonly index: Expr;
  readonly stride: Size;
  readonly length: number;
  /** The layer that the error names. */
  readonly origin: string | undefined;
}

/** `greatest` and `least` are `max` and `min` that propagate a NaN from either operand. */
export type ExprOp = VectorOp | PairOp | keyof typeof FUNCTIONS | 'greatest' | 'least';

export type Leaf = { readonly op: 'load'; readonly access: Access; readonly lookup?: Indirection };
export type Expr =
  | Leaf
  | { readonly op: 'constant'; readonly bits: number }
  /** The sum that the kernel's product gives at this position. */
  | { readonly op: 'product' }
  | { readonly op: 'shiftRight'; readonly operands: readonly Expr[]; readonly count: number }
  | { readonly op: ExprOp; readonly operands: readonly Expr[] };

export type Reducer = 'add' | 'mul' | 'max' | 'greatest' | 'least' | 'addInt' | 'mulInt' | 'maxInt' | 'minInt';

export interface KernelStore {
  readonly access: Access & { readonly buffer: Buffer };
  readonly value: Expr;
  /** Combines the values along the kernel's `reduced` axes, and stores the result. */
  readonly reducer?: Reducer;
  /** Combines the value with the target's current value, in the order of the loops. */
  readonly accumulate?: Reducer;
  readonly lookup?: Indirection;
}

/**
 * The sum of `left * right` over the axes of `depth`, which follow the kernel's axes in both accesses. `left` is
 * broadcast along the kernel's last axis (the columns), and `right` along the axis before that.
 */
export interface Product {
  readonly depth: Shape;
  readonly left: Access;
  readonly right: Access;
  /** The number of columns in a panel. */
  readonly panelWidth: number;
  /** For a packed `right`, the distance between panels. Its last panel may be read in whole vectors. */
  readonly panelStride?: Size;
  /** The first axis of `depth` is split into chunks of this length, for the cache. The store must accumulate. */
  readonly chunk?: number;
  /** The first axis of `depth` spans the rows of all threads. */
  readonly acrossThreads?: boolean;
  /** Each element of both operands is a pair of bfloat16 values. A depth that grows with the rows counts `'pairs'`. */
  readonly paired?: boolean;
  /** Present where the zeros of `left` are skipped. */
  readonly skipping?: Skipping;
}

/** A thread's scratch memory for skipping zeros: bit masks of the non-zero values, and partial sums. */
export interface Skipping {
  readonly masks: Access;
  readonly sums: Access;
}

/** Consecutive kernels that refer to the same loop form its body. */
export interface KernelLoop {
  readonly iterations: number;
}

/** Replaces the row count in a kernel's loop lengths: half of it rounded up, half rounded down, or the remainder. */
export type RowCount = 'pairs' | 'whole pairs' | 'odd row';

export interface Kernel {
  readonly shape: Shape;
  readonly stores: readonly KernelStore[];
  readonly reduced?: readonly number[];
  readonly product?: Product;
  /** The kernel reads what it has just written, so it runs one element at a time. */
  readonly sequential?: boolean;
  /** The kernel overwrites what earlier kernels read, so it must not be moved. */
  readonly overwrites?: boolean;
  /** Strides and offsets still use the real row count, so such a kernel cannot be fused. */
  readonly rowCount?: RowCount;
  readonly loop?: KernelLoop;
  /** The number of sums across executors that precede the kernel. */
  readonly phase: number;
  /** The layers that the kernel computes. */
  readonly origins: readonly string[];
}

/** Each reducer's identity element, as bits. */
export const IDENTITIES: Readonly<Record<Reducer, number>> = {
  add: 0,
  mul: bitsOf(1),
  max: bitsOf(-Infinity),
  greatest: bitsOf(-Infinity),
  least: bitsOf(Infinity),
  addInt: 0,
  mulInt: 1,
  maxInt: -(2 ** 31),
  minInt: 2 ** 31 - 1,
};

export const PRODUCT: Expr = { op: 'product' };
export const integer = (value: number): Expr => ({ op: 'constant', bits: value | 0 });
export const float = (value: number): Expr => integer(bitsOf(value));

/** A number is a float constant. */
export function apply(op: ExprOp, ...operands: (Expr | number)[]): Expr {
  return { op, operands: operands.map((operand) => (typeof operand === 'number' ? float(operand) : operand)) };
}

/** Each distinct part of the expressions, indices of lookups included. */
export function subexpressionsOf(roots: Iterable<Expr>): Set<Expr> {
  const parts = new Set(roots);
  for (const part of parts) {
    if ('operands' in part) for (const operand of part.operands) parts.add(operand);
    else if (part.op === 'load' && part.lookup) parts.add(part.lookup.index);
  }
  return parts;
}

export function partsOfKernel({ stores }: Kernel): Expr[] {
  return [...subexpressionsOf(stores.flatMap(({ value, lookup }) => (lookup ? [value, lookup.index] : value)))];
}

export const isLeaf = (expr: Expr): expr is Leaf => expr.op === 'load';

export const readsByLookup = (kernel: Kernel): boolean =>
  partsOfKernel(kernel).some((part) => isLeaf(part) && part.lookup);

/** What a kernel reads, apart from the targets that it accumulates into. */
export function readsOf(kernel: Kernel): Access[] {
  const loads = partsOfKernel(kernel).flatMap((part) => (isLeaf(part) ? part.access : []));
  return kernel.product ? [...loads, kernel.product.left, kernel.product.right] : loads;
}

export function accessesOf(kernel: Kernel): Access[] {
  const { skipping } = kernel.product ?? {};
  return [
    ...kernel.stores.map(({ access }) => access),
    ...readsOf(kernel),
    ...(skipping ? [skipping.masks, skipping.sums] : []),
  ];
}

export const rowCountOf = ({ product, rowCount }: Kernel): RowCount | undefined =>
  product?.paired && product.depth[0] < 0 ? 'pairs' : rowCount;

export const isPerThread = ({ stores }: Kernel): boolean => stores[0].access.buffer.perThread;

/** Whether the kernel runs once per strip. The other per-thread kernels initialise totals. */
export const isPerStrip = (kernel: Kernel): boolean =>
  isPerThread(kernel) && kernel.stores.some(({ access, accumulate }) => accumulate || !access.buffer.isTotal);

/** Whether the order of iterations matters, so that the kernel can be neither fused nor divided among threads. */
export const isOrdered = ({ stores, sequential }: Kernel): boolean =>
  sequential === true || stores.some(({ accumulate }) => accumulate);

/** Whether two accesses reach the same element at every position of `shape`. */
export function sameAccess(a: Access, b: Access, shape: Shape): boolean {
  const sameStrides = shape.every((length, axis) => length === 1 || equal(a.strides[axis], b.strides[axis]));
  const sameStart = equal(a.offset, b.offset) && equal(a.perIteration ?? [], b.perIteration ?? []);
  return a.buffer === b.buffer && a.thread === b.thread && sameStart && sameStrides;
}

/** Returns a function that replaces the leaves of expressions. Shared subexpressions stay shared. */
export function leafMapper(change: (leaf: Leaf) => Expr): (expr: Expr) => Expr {
  const done = new Map<Expr, Expr>();
  const map = (expr: Expr): Expr => {
    let mapped = done.get(expr);
    if (mapped) return mapped;
    if (isLeaf(expr))
      mapped = change(expr.lookup ? { ...expr, lookup: { ...expr.lookup, index: map(expr.lookup.index) } } : expr);
    else mapped = 'operands' in expr ? { ...expr, operands: expr.operands.map(map) } : expr;
    done.set(expr, mapped);
    return mapped;
  };
  return map;
}

/** The kernel with every access changed. */
export function withAccesses(kernel: Kernel, change: <Kind extends Access>(access: Kind) => Kind): Kernel {
  const map = leafMapper((leaf) => ({ ...leaf, access: change(leaf.access) }));
  const { product } = kernel;
  return {
    ...kernel,
    stores: kernel.stores.map(({ access, value, lookup, ...rest }) => ({
      ...rest,
      access: change(access),
      value: map(value),
      lookup: lookup && { ...lookup, index: map(lookup.index) },
    })),
    product: product && { ...product, left: change(product.left), right: change(product.right) },
  };
}
