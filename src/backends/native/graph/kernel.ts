/**
 * A kernel is a nest of loops with some stores in its body. Every element has 32 bits. Each thread runs the plan on
 * its own rows, and what does not grow with the rows is computed once, with its loops divided among the threads.
 */
import type { Shape } from '../../../plan/plan.ts';
import type { FUNCTIONS } from '../vector/functions.ts';
import { bitsOf, type PairOp, type VectorOp } from '../vector/language.ts';
import { equal, type Size } from './size.ts';

export interface Buffer {
  /** Each thread has a copy, or in a bound buffer its rows. */
  readonly perThread: boolean;
  /** In elements; for a buffer that is per thread, those of one. */
  readonly size: Size;
  /** All of a thread's row blocks add to it, where any other buffer that is per thread belongs to one of them. */
  readonly isTotal?: boolean;
  /** Memory that the runner reads or writes. A buffer without any gets its place from the memory plan. */
  readonly bound?: { readonly name: string; readonly array: Float32Array | Int32Array };
}

/** The element `offset + strides · position` of a buffer. Without a buffer, that number itself. */
export interface Access {
  readonly buffer?: Buffer;
  readonly offset: Size;
  readonly strides: readonly Size[];
  /** Whose copy, if not the running thread's. */
  readonly thread?: number;
  /** Inside a loop, how far it moves on at each turn. */
  readonly perTurn?: Size;
}

/** Moves an access on by `index` times `stride`. An index outside `0 ≤ index < length` is reported and taken as 0. */
export interface Indirection {
  readonly index: Expr;
  readonly stride: Size;
  readonly length: number;
  /** The layer that the report names. */
  readonly origin: string | undefined;
}

/** `greatest` and `least` are `max` and `min` that keep a NaN on either side. */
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
  /** Combines the value with what is there, in the order of the loops. */
  readonly accumulate?: Reducer;
  readonly lookup?: Indirection;
}

/**
 * The sum of `left * right` over the axes of `depth`, which follow the kernel's own in both accesses. `left` is the
 * same all along the kernel's last axis, the columns, and `right` all along the one before.
 */
export interface Product {
  readonly depth: Shape;
  readonly left: Access;
  readonly right: Access;
  /** The columns go in panels of this many. */
  readonly panelWidth: number;
  /** For a packed `right`, the distance between panels. Its last panel may be read in whole vectors. */
  readonly panelStride?: Size;
  /** The first axis of `depth` is cut into pieces of this length, for the cache. The store must accumulate. */
  readonly chunk?: number;
  /** The first axis of `depth` goes through the rows of all threads. */
  readonly acrossThreads?: boolean;
  /** Each element of both operands is a pair of bfloat16 values. A depth that grows with the rows counts `'pairs'`. */
  readonly paired?: boolean;
  /** Present where the zeros of `left` are passed over. */
  readonly skipping?: Skipping;
}

/** The memory that a thread needs to pass over zeros: the bits that tell them, and unfinished sums. */
export interface Skipping {
  readonly masks: Access;
  readonly sums: Access;
}

/** The kernels in a row that have the same loop are its body. */
export interface KernelLoop {
  readonly turns: number;
}

/** What stands for the rows in the lengths of a kernel's loops: half of them, rounded up or down, or the remainder. */
export type RowCount = 'pairs' | 'whole pairs' | 'odd row';

export interface Kernel {
  readonly shape: Shape;
  readonly stores: readonly KernelStore[];
  readonly reduced?: readonly number[];
  readonly product?: Product;
  /** It reads what it has just written, so it goes one element at a time. */
  readonly sequential?: boolean;
  /** It overwrites what earlier kernels read, so it must keep its place. */
  readonly overwrites?: boolean;
  /** Strides and offsets still count the rows themselves, so it can share its loops with no other kernel. */
  readonly rowCount?: RowCount;
  readonly loop?: KernelLoop;
  /** How many sums across executors come before it. */
  readonly phase: number;
  /** The layers that it computes. */
  readonly origins: readonly string[];
}

/** The bits of the value that each reducer starts from. */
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

/** A number stands for that float. */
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

/** Whether it runs for each row block. The other kernels that are per thread clear totals. */
export const isPerBlock = (kernel: Kernel): boolean =>
  isPerThread(kernel) && kernel.stores.some(({ access, accumulate }) => accumulate || !access.buffer.isTotal);

/** Whether the order of its turns matters, so that it can be neither fused nor divided among threads. */
export const isOrdered = ({ stores, sequential }: Kernel): boolean =>
  sequential === true || stores.some(({ accumulate }) => accumulate);

/** Whether two accesses reach the same element at every position of `shape`. */
export function sameAccess(a: Access, b: Access, shape: Shape): boolean {
  const sameStrides = shape.every((length, axis) => length === 1 || equal(a.strides[axis], b.strides[axis]));
  const sameStart = equal(a.offset, b.offset) && equal(a.perTurn ?? [], b.perTurn ?? []);
  return a.buffer === b.buffer && a.thread === b.thread && sameStart && sameStrides;
}

/** Gives a function that replaces the leaves of expressions. Parts that they share stay shared. */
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
