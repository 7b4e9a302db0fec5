import type { Value } from '../../plan/plan.ts';
import type { Rewriter } from './rewrite.ts';

/**
 * A number matches that scalar. A name matches any value, and the same one wherever it recurs. A list is an operator
 * and its first inputs; `Op:name` also names its output.
 */
export type Pattern = number | string | readonly [string, ...Pattern[]];

export type Bindings = Readonly<Record<string, Value>>;

export const COMMUTATIVE: ReadonlySet<string> = new Set(['Add', 'Mul', 'And', 'Or', 'Equal']);

/** The number in a literal of one element. */
export function numberIn(value: Value | undefined): number | undefined {
  return value?.data?.length === 1 ? Number(value.data[0]) : undefined;
}

/** The numbers in a literal, such as a list of axes. */
export function numbersIn(value: Value | undefined): number[] {
  return Array.from<number | bigint, number>(value?.data ?? [], Number);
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
  const node = graph.producer(value, op);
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
