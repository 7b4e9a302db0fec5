/**
 * A plan is a list of ONNX operators (opset 18, or a contrib domain) over values whose shapes are all known, up to
 * the number of rows. Lowerings build it, passes rewrite it, and `onnx/` encodes it. Values are compared by identity,
 * and each is written once.
 */

export type DType = 'float32' | 'int32' | 'int64' | 'bool';
export type ConstantData = Float32Array | Int32Array | BigInt64Array | Uint8Array;

/**
 * A negative length `-k` stands for k times the number of rows, so products with fixed lengths, quotients and
 * comparisons need no special case. Lowerings run at a concrete row count, and see only plain lengths.
 */
export type Shape = readonly number[];
export const ROWS = -1;

/** The output of a node, an input of the plan, or a literal: one that has `data` or `sizes`. */
export interface Value {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly data?: ConstantData;
  /** An int64 vector that equals `fixed + rows * perRow`. */
  readonly sizes?: { readonly fixed: readonly number[]; readonly perRow: readonly number[] };
}

/** Bare numbers are integers. */
export type Attribute =
  | number
  | string
  | readonly number[]
  | { readonly float: number }
  | { readonly floats: readonly number[] }
  | { readonly strings: readonly string[] };
export type Attributes = Readonly<Record<string, Attribute>>;

/** The domain of nodes that the runtime computes itself, between two graphs. */
export const KERNELS = 'shardfit.kernels';

/** `Reshape` and `Expand` take only their data: the target is the shape of their output. */
export interface Node {
  readonly op: string;
  /** Absent for a standard operator. */
  readonly domain?: string;
  /** `undefined` skips an optional input. */
  readonly inputs: readonly (Value | undefined)[];
  readonly outputs: readonly Value[];
  readonly attributes: Attributes;
  /** The layer that it computes, or whose gradient it computes. */
  readonly origin?: string;
}

/** Ties a value to a buffer of the runner. `index` counts within the kind; weights go by their place in the signature. */
export interface Port<Kind extends string> {
  readonly kind: Kind;
  readonly index: number;
  readonly value: Value;
}

export type InputKind = 'input' | 'label' | 'weight' | 'random' | 'rowWeights' | 'penaltyScale';
export type ResultKind = 'output' | 'losses' | 'objective' | 'gradient' | 'sparseIds' | 'sparseRows' | 'assigned';

export interface Plan {
  readonly inputs: readonly Port<InputKind>[];
  /** Each node comes after those that it reads. */
  readonly nodes: readonly Node[];
  /** Only the order of a result's elements matters, not its shape. Any value may be a result, more than once. */
  readonly results: readonly Port<ResultKind>[];
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((length, axis) => length === b[axis]);
}

/** The number of elements, written like a length. NaN when several axes grow with the rows. */
export function sizeOf(shape: Shape): number {
  if (shape.filter((length) => length < 0).length > 1) return Number.NaN;
  return shape.reduce((size, length) => size * length, 1);
}

export function producersOf(nodes: readonly Node[]): Map<Value, Node> {
  const producers = new Map<Value, Node>();
  for (const node of nodes) for (const output of node.outputs) producers.set(output, node);
  return producers;
}

/** The nodes that `wanted` depend on, in their order. */
export function nodesFor(nodes: readonly Node[], wanted: Iterable<Value>): Node[] {
  const needed = new Set<Value | undefined>(wanted);
  const kept: Node[] = [];
  for (const node of nodes.toReversed()) {
    if (!node.outputs.some((output) => needed.has(output))) continue;
    kept.push(node);
    for (const input of node.inputs) needed.add(input);
  }
  return kept.reverse();
}
