import { type AttributesOf, Builder } from './builder.ts';
import type { Op } from './operators.ts';
import {
  type AnyNode,
  type BackendNode,
  type BackendOp,
  type DType,
  type MixedPlan,
  type NodeOf,
  nodesFor,
  type Shape,
  type Value,
} from './plan.ts';

type NodeNamed<O> = O extends Op ? NodeOf<O> : BackendNode;

/** Returns what replaces the node's outputs, or nothing to keep the node. */
export type Rule = (node: AnyNode, graph: Rewriter) => Value | readonly Value[] | undefined;

/** Makes the rule for one sweep over `plan`. */
export type Pass = (plan: MixedPlan) => Rule;

/** The new plan under construction, to which rules append nodes. */
export class Rewriter extends Builder<BackendNode> {
  readonly #rule: Rule;
  readonly #readers: Map<Value, number>;
  readonly #producers = new Map<Value, AnyNode>();
  readonly #replacements = new Map<Value, Value>();
  #indexed = 0;

  constructor(plan: MixedPlan, rule: Rule) {
    super();
    this.#rule = rule;
    this.#readers = readerCounts(plan);
  }

  /** The node that produces `value`; with `op`, only if it is that operator. */
  producer<O extends Op | BackendOp>(value: Value | undefined, op?: O): NodeNamed<O> | undefined {
    for (; this.#indexed < this.nodes.length; this.#indexed++) {
      for (const output of this.nodes[this.#indexed].outputs) this.#producers.set(output, this.nodes[this.#indexed]);
    }
    const node = value && this.#producers.get(value);
    return node && (op === undefined || node.op === op) ? (node as NodeNamed<O>) : undefined;
  }

  /** Like `producer`, but only if `value` has one reader, so that a rule that absorbs the node duplicates no work. */
  soleProducer<O extends Op | BackendOp>(value: Value, op?: O): NodeNamed<O> | undefined {
    return (this.#readers.get(value) ?? 1) === 1 ? this.producer(value, op) : undefined;
  }

  /** Emits `node` again with other inputs, and returns its first output. */
  repeat<N extends AnyNode>(
    node: N,
    inputs: readonly Value[],
    shape = node.outputs[0].shape,
    attributes: N['attributes'] = node.attributes,
  ): Value {
    return this.emit<Op | BackendOp>(node.op, inputs, shape, attributes, node.outputs[0].dtype);
  }

  /** Emitted nodes are passed to the rule too, so one sweep suffices. A rule must therefore make progress. */
  override emit<O extends Op | BackendOp>(
    op: O,
    inputs: readonly Value[],
    shape: Shape,
    attributes: AttributesOf<O>,
    dtype?: DType,
  ): Value {
    const output = super.emit(op, inputs, shape, attributes, dtype);
    this.#offer(this.nodes.pop() as AnyNode);
    return this.current(output);
  }

  /** Copies a node of the old plan, with its inputs replaced, and applies the rule to it. */
  adopt(node: AnyNode): void {
    this.origin = node.origin;
    const isStale = node.inputs.some((input) => this.#replacements.has(input));
    this.#offer(isStale ? { ...node, inputs: node.inputs.map((input) => this.current(input)) } : node);
  }

  current(value: Value): Value {
    return this.#replacements.get(value) ?? value;
  }

  #offer(node: AnyNode): void {
    const replacement = this.#rule(node, this);
    if (replacement === undefined) {
      this.nodes.push(node);
      return;
    }
    const readers = this.#readers;
    for (const [index, value] of ('dtype' in replacement ? [replacement] : replacement).entries()) {
      this.#replacements.set(node.outputs[index], value);
      readers.set(value, (readers.get(value) ?? 0) + (readers.get(node.outputs[index]) ?? 0));
    }
  }
}

export function readerCounts({ nodes, results }: MixedPlan): Map<Value, number> {
  const counts = new Map<Value, number>(results.map(({ value }) => [value, 1]));
  for (const { inputs } of nodes) for (const input of inputs) counts.set(input, (counts.get(input) ?? 0) + 1);
  return counts;
}

/** The first rule that applies to a node replaces it. */
function firstOf(...rules: Rule[]): Rule {
  return (node, graph) => {
    for (const rule of rules) {
      const replacement = rule(node, graph);
      if (replacement !== undefined) return replacement;
    }
    return undefined;
  };
}

/** A pass of rules that keep no state. */
export function passOf(...rules: Rule[]): Pass {
  return () => firstOf(...rules);
}

/**
 * Applies the passes to each node in one sweep, then removes dead nodes. If a pass emits back-end nodes, `plan` must
 * have the type `MixedPlan`.
 */
export function rewrite<P extends MixedPlan>(plan: P, ...passes: (Pass | undefined)[]): P {
  const graph = new Rewriter(plan, firstOf(...passes.flatMap((pass) => pass?.(plan) ?? [])));
  for (const node of plan.nodes) graph.adopt(node);
  const results = plan.results.map((result) => ({ ...result, value: graph.current(result.value) }));
  const wanted = results.map(({ value }) => value);
  return { ...plan, nodes: nodesFor(graph.nodes, wanted), results };
}
