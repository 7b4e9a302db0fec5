import { Builder, type EmitOptions } from '../../plan/builder.ts';
import { type Node, nodesFor, type Plan, type Shape, type Value } from '../../plan/plan.ts';

/** Returns what replaces the node's outputs, or nothing to keep the node. */
export type Rule = (node: Node, graph: Rewriter) => Value | readonly Value[] | undefined;

/** Makes the rule for one sweep over `plan`. */
export type Pass = (plan: Plan) => Rule;

/** The plan that a rule is adding to. */
export class Rewriter extends Builder {
  readonly #rule: Rule;
  readonly #readers: Map<Value | undefined, number>;
  readonly #producers = new Map<Value, Node>();
  readonly #replacements = new Map<Value, Value>();
  #indexed = 0;

  constructor(plan: Plan, rule: Rule) {
    super();
    this.#rule = rule;
    this.#readers = readerCounts(plan);
  }

  /** The node that makes `value`; with `op`, only if it is that operator. */
  producer(value: Value | undefined, op?: string): Node | undefined {
    for (; this.#indexed < this.nodes.length; this.#indexed++) {
      for (const output of this.nodes[this.#indexed].outputs) this.#producers.set(output, this.nodes[this.#indexed]);
    }
    const node = value && this.#producers.get(value);
    return node && (op === undefined || nameOf(node) === op) ? node : undefined;
  }

  /** Like `producer`, if nothing else reads `value`, so that a rule that absorbs the node does not repeat its work. */
  soleProducer(value: Value | undefined, op?: string): Node | undefined {
    return (this.#readers.get(value) ?? 1) === 1 ? this.producer(value, op) : undefined;
  }

  /** Emits `node` again with other inputs, and returns its first output. */
  repeat(node: Node, inputs: Node['inputs'], shape = node.outputs[0].shape, attributes = node.attributes): Value {
    return this.emit(node.op, inputs, shape, { dtype: node.outputs[0].dtype, domain: node.domain, attributes });
  }

  /** What a rule emits is offered to it in turn, so one sweep does it all. A rule must therefore make progress. */
  override emit(op: string, inputs: Node['inputs'], shape: Shape, options: EmitOptions = {}): Value {
    const output = super.emit(op, inputs, shape, options);
    this.#offer(this.nodes.pop() as Node);
    return this.current(output);
  }

  /** Takes over a node of the old plan. */
  adopt(node: Node): void {
    this.origin = node.origin;
    const isStale = node.inputs.some((input) => input && this.#replacements.has(input));
    this.#offer(isStale ? { ...node, inputs: node.inputs.map((input) => input && this.current(input)) } : node);
  }

  current(value: Value): Value {
    return this.#replacements.get(value) ?? value;
  }

  #offer(node: Node): void {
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

/** The operator, after its domain if it has one. */
export function nameOf({ domain, op }: Node): string {
  return domain ? `${domain}.${op}` : op;
}

/** The inputs of a node that skips none. */
export function operandsOf(node: Node): Value[] {
  return node.inputs as Value[];
}

export function readerCounts({ nodes, results }: Plan): Map<Value | undefined, number> {
  const counts = new Map<Value | undefined, number>(results.map(({ value }) => [value, 1]));
  for (const { inputs } of nodes) for (const input of inputs) counts.set(input, (counts.get(input) ?? 0) + 1);
  return counts;
}

/** The first rule that applies to a node replaces it. */
export function firstOf(...rules: Rule[]): Rule {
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

/** Offers each node to the passes, in one sweep, then drops the values that nothing reads. */
export function rewrite(plan: Plan, ...passes: (Pass | undefined)[]): Plan {
  const graph = new Rewriter(plan, firstOf(...passes.flatMap((pass) => pass?.(plan) ?? [])));
  for (const node of plan.nodes) graph.adopt(node);
  const results = plan.results.map((result) => ({ ...result, value: graph.current(result.value) }));
  return {
    ...plan,
    nodes: nodesFor(
      graph.nodes,
      results.map(({ value }) => value),
    ),
    results,
  };
}
