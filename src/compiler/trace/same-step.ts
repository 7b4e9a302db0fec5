import { isDeepStrictEqual } from 'node:util';
import { type Node, producersOf, type Value } from '../../plan/plan.ts';

export interface StepCall {
  readonly operands: readonly Value[];
  readonly results: readonly Value[];
}

/** Whether two calls of a cell, which together recorded `nodes`, compute the same function of their operands. */
export function isSameStep(nodes: readonly Node[], first: StepCall, second: StepCall): boolean {
  const producers = producersOf(nodes);
  const twins = new Map(first.operands.map((operand, i) => [operand, second.operands[i]]));
  const allSame = (a: readonly Value[], b: readonly Value[]): boolean =>
    a.length === b.length && a.every((value, i) => same(value, b[i]));
  const same = (a: Value, b: Value): boolean => {
    if (twins.has(a)) return twins.get(a) === b;
    const [node, twin] = [producers.get(a), producers.get(b)];
    if (!node || !twin) return a === b || (a.data !== undefined && isDeepStrictEqual(a, b));
    twins.set(a, b);
    return (
      node.op === twin.op &&
      node.outputs.indexOf(a) === twin.outputs.indexOf(b) &&
      isDeepStrictEqual([node.attributes, node.outputs], [twin.attributes, twin.outputs]) &&
      allSame(node.inputs, twin.inputs)
    );
  };
  return allSame(first.results, second.results);
}
