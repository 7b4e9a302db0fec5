import type { Op } from './operators.ts';
import type { Value } from './plan.ts';
import type { Rewriter } from './rewrite.ts';

/**
 * A number matches that scalar. A name matches any value, and the same one wherever it recurs. A list is an operator
 * and its first inputs; `Op:name` also names its output.
 */
export type Pattern = number | string | readonly [Op | `${Op}:${string}`, ...Pattern[]];

type Bindings = Readonly<Record<string, Value>>;

export const COMMUTATIVE: ReadonlySet<string> = new Set(['Add', 'Mul', 'And', 'Or', 'Equal']);

/** The value of a one-element literal. */
export function numberIn(value: Value | undefined): number | undefined {
  return value?.data?.length === 1 ? value.data[0] : undefined;
}

export function match(
  graph: Rewriter,
  value: Value | undefined,
  pattern: Pattern,
  bound: Bindings = {},
): Bindings | undefined {
  if (!value) return undefined;
  if (typeof pattern === 'number') return numberIn(value) === Math.fround(pattern) ? bound : undefined;
  if (typeof pattern === 'string')
    return (bound[pattern] ?? value) === value ? { ...bound, [pattern]: value } : undefined;
  const [head, ...inputs] = pattern;
  const [op, name] = head.split(':');
  const node = graph.producer(value, op as Op);
  if (!node) return undefined;
  for (const order of COMMUTATIVE.has(op) ? [node.inputs, node.inputs.toReversed()] : [node.inputs]) {
    const found = inputs.reduce<Bindings | undefined>(
      (soFar, input, index) => soFar && match(graph, order[index], input, soFar),
      name ? match(graph, value, name, bound) : bound,
    );
    if (found) return found;
  }
  return undefined;
}
