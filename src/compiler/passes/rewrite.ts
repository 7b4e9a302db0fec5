import { Builder } from '../builder.ts';
import { type Node, nodesFor, type Plan, type Value } from '../plan.ts';

/** The plan that a rule is adding to. */
export class Rewriter extends Builder {
  readonly #producers = new Map<Value, Node>();
  readonly #readers = new Map<Value, number>();
  #indexed = 0;

  /** The node that makes `value`; with `ops`, only if it is one of those. */
  producer(value: Value | undefined, ...ops: string[]): Node | undefined {
    for (; this.#indexed < this.nodes.length; this.#indexed++) {
      for (const output of this.nodes[this.#indexed].outputs) this.#producers.set(output, this.nodes[this.#indexed]);
    }
    const node = value && this.#producers.get(value);
    return ops.length === 0 || (node && ops.includes(nameOf(node))) ? node : undefined;
  }

  /** Like `producer`, if nothing else reads `value`, so that a rule that absorbs the node does not repeat its work. */
  soleProducer(value: Value | undefined, ...ops: string[]): Node | undefined {
    return value && (this.#readers.get(value) ?? 1) === 1 ? this.producer(value, ...ops) : undefined;
  }

  /** Emits `node` again with other inputs, and returns its first output. */
  repeat(node: Node, inputs: Node['inputs'], shape = node.outputs[0].shape, attributes = node.attributes): Value {
    return this.emit(node.op, inputs, shape, { dtype: node.outputs[0].dtype, domain: node.domain, attributes });
  }

  countReaders(value: Value, count: number): void {
    this.#readers.set(value, (this.#readers.get(value) ?? 0) + count);
  }
}

/** Returns what replaces the node's outputs, or nothing to keep the node. */
export type Rule = (node: Node, graph: Rewriter) => Value | readonly Value[] | undefined;

export type Pass = (plan: Plan) => Plan;

/** The operator, after its domain if it has one. */
export function nameOf({ domain, op }: Node): string {
  return domain ? `${domain}.${op}` : op;
}

/** The inputs of a node that skips none. */
export function operandsOf(node: Node): Value[] {
  return node.inputs as Value[];
}

export function readerCounts({ nodes, results }: Plan): Map<Value | undefined, number> {
  const counts = new Map<Value | undefined, number>();
  for (const value of [...nodes.flatMap((node) => node.inputs), ...results.map((result) => result.value)]) {
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return counts;
}

/** Offers each node to `rule` once, in order, then drops dead values. Returns `plan` itself if no node was replaced. */
export function rewrite(plan: Plan, rule: Rule): Plan {
  const graph = new Rewriter();
  const readers = readerCounts(plan);
  const replacements = new Map<Value, Value>();
  const current = (value: Value): Value => replacements.get(value) ?? value;
  for (const original of plan.nodes) {
    const node = { ...original, inputs: original.inputs.map((input) => input && current(input)) };
    graph.origin = node.origin;
    const replacement = rule(node, graph);
    if (replacement === undefined) graph.nodes.push(node);
    else for (const [index, value] of [replacement].flat().entries()) replacements.set(node.outputs[index], value);
    for (const output of node.outputs) graph.countReaders(current(output), readers.get(output) ?? 0);
  }
  if (replacements.size === 0) return plan;
  const results = plan.results.map((result) => ({ ...result, value: current(result.value) }));
  const nodes = nodesFor(
    graph.nodes,
    results.map((result) => result.value),
  );
  return { ...plan, nodes, results };
}

/** A pass in which the first rule that applies to a node replaces it. */
export function passOf(...rules: Rule[]): Pass {
  return (plan) =>
    rewrite(plan, (node, graph) => {
      for (const rule of rules) {
        const replacement = rule(node, graph);
        if (replacement !== undefined) return replacement;
      }
      return undefined;
    });
}
