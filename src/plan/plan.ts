/**
 * A plan is a list of operators over values whose shapes are all known, up to the number of rows. Lowerings build it,
 * passes rewrite it, and each executor's back end specialises it. Values are compared by identity, and each is written
 * once. A plan is plain data, and a structured clone keeps those identities, so it can be sent to executors unchanged.
 */

import type { AttributesByOp, Op } from './operators.ts';

export type DType = 'float32' | 'int32' | 'bool';
export type ConstantData = Float32Array | Int32Array | Uint8Array;

/**
 * A negative length `-k` stands for k times the number of rows, so products with fixed lengths, quotients and
 * comparisons need no special case. Lowerings run at a concrete row count, and see only non-negative lengths.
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
  /** The layer whose output or gradient the node computes. */
  readonly origin?: string;
}

export type NodeOf<O extends Op> = { [Name in O]: Operation<Name, AttributesByOp[Name]> }[O];
export type Node = NodeOf<Op>;

/**
 * A back-end-specific operator, such as `onnx.Conv`, added while a back end specialises a plan. Shared passes ignore
 * it. The compiler marks the steps of loops with such operators too, but removes them before it returns a plan.
 */
export type BackendOp = `${string}.${string}`;
export type BackendAttributes = Readonly<Record<string, number | string | readonly number[]>>;
export type BackendNode = Operation<BackendOp, BackendAttributes>;
export type AnyNode = Node | BackendNode;

/** Binds a value to an array of the runner. `index` counts within the kind, and follows the signature for weights. */
export interface Port<Kind extends string> {
  readonly kind: Kind;
  readonly index: number;
  readonly value: Value;
}

export type InputKind = 'input' | 'label' | 'weight' | 'random' | 'rowWeights' | 'penaltyScale';
export type ResultKind = 'output' | 'losses' | 'objective' | 'gradient' | 'sparseIds' | 'sparseRows' | 'assigned';

export interface Plan {
  readonly inputs: readonly Port<InputKind>[];
  /** In topological order. */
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

/** The number of elements, negative if it grows with the rows. NaN when several axes grow with the rows. */
export function sizeOf(shape: Shape): number {
  if (shape.filter((length) => length < 0).length > 1) return Number.NaN;
  return shape.reduce((size, length) => size * length, 1);
}

export function producersOf<N extends AnyNode>(nodes: readonly N[]): Map<Value, N> {
  const producers = new Map<Value, N>();
  for (const node of nodes) for (const output of node.outputs) producers.set(output, node);
  return producers;
}

/** The nodes that `wanted` depend on, in their original order. */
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
