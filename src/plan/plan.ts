/**
 * A plan is a list of operators over values whose shapes are all known, up to the number of rows. Lowerings build it,
 * passes rewrite it, and each executor's back end specialises it. Values are compared by identity, and each is written
 * once. A plan is plain data, and a structured clone keeps those identities, so it crosses the wire as it is.
 */

import type { AttributesByOp, Op } from './operators.ts';

export type DType = 'float32' | 'int32' | 'bool';
export type ConstantData = Float32Array | Int32Array | Uint8Array;

/**
 * A negative length `-k` stands for k times the number of rows, so products with fixed lengths, quotients and
 * comparisons need no special case. Lowerings run at a concrete row count, and see only plain lengths.
 */
export type Shape = readonly number[];
export const ROWS = -1;

/** The output of a node, an input of the plan, or a literal: one that has `data`. */
export interface Value {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly data?: ConstantData;
}

interface Operation<Name, Attributes> {
  readonly op: Name;
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
  readonly attributes: Attributes;
  /** The layer that it computes, or whose gradient it computes. */
  readonly origin?: string;
}

export type NodeOf<O extends Op> = { [Name in O]: Operation<Name, AttributesByOp[Name]> }[O];
export type Node = NodeOf<Op>;

/**
 * An operator of a back end's own, such as `onnx.Conv`, which it puts among the others while it specialises a plan.
 * Shared passes leave it alone, and none leaves the compiler, which marks the steps of loops with some of its own.
 */
export type BackendOp = `${string}.${string}`;
export type BackendAttributes = Readonly<Record<string, number | string | readonly number[]>>;
export type BackendNode = Operation<BackendOp, BackendAttributes>;
export type AnyNode = Node | BackendNode;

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

/** A plan that a back end has begun to specialise. */
export interface MixedPlan extends Omit<Plan, 'nodes'> {
  readonly nodes: readonly AnyNode[];
}

export function isOneOf<O extends Op>(node: AnyNode, ops: readonly O[]): node is Extract<Node, { op: O }> {
  return (ops as readonly string[]).includes(node.op);
}

export function isBackendNode(node: AnyNode): node is BackendNode {
  return node.op.includes('.');
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((length, axis) => length === b[axis]);
}

/** The number of elements, written like a length. NaN when several axes grow with the rows. */
export function sizeOf(shape: Shape): number {
  if (shape.filter((length) => length < 0).length > 1) return Number.NaN;
  return shape.reduce((size, length) => size * length, 1);
}

export function producersOf<N extends AnyNode>(nodes: readonly N[]): Map<Value, N> {
  const producers = new Map<Value, N>();
  for (const node of nodes) for (const output of node.outputs) producers.set(output, node);
  return producers;
}

/** The nodes that `wanted` depend on, in their order. */
export function nodesFor<N extends AnyNode>(nodes: readonly N[], wanted: Iterable<Value>): N[] {
  const needed = new Set(wanted);
  const kept: N[] = [];
  for (const node of nodes.toReversed()) {
    if (!node.outputs.some((output) => needed.has(output))) continue;
    kept.push(node);
    for (const input of node.inputs) needed.add(input);
  }
  return kept.reverse();
}
