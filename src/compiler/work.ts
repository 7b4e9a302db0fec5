import type { Work } from '../backends/contract.ts';
import { type Plan, sizeOf, type Value } from '../plan/plan.ts';

/** Zero for a value that does not grow with the rows. */
const perRow = ({ shape }: Value): number => Math.max(0, -sizeOf(shape) || 0);

export function workOf({ nodes, results }: Plan): Work {
  const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);
  return {
    floats: sum(nodes.flatMap(({ op, outputs }) => (op === 'Reshape' ? [] : outputs.map(perRow)))),
    sparseFloats: sum(results.flatMap(({ kind, value }) => (kind === 'sparseRows' ? perRow(value) : []))),
  };
}
