import type { Work } from '../backends/contract.ts';
import { stepsOf } from '../plan/loops.ts';
import { type Node, type Plan, sizeOf, type Value } from '../plan/plan.ts';

/** The elements per row. Zero for a value that does not grow with the rows. */
const perRow = ({ shape }: Value): number => Math.max(0, -sizeOf(shape) || 0);

const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);

function floatsOf(node: Node): number {
  // A loop's outputs are already counted as values of its body.
  if (node.op === 'Scan') return stepsOf(node) * sum(node.attributes.body.nodes.map(floatsOf));
  return node.op === 'Reshape' ? 0 : sum(node.outputs.map(perRow));
}

export function workOf({ nodes, results }: Plan): Work {
  return {
    floats: sum(nodes.map(floatsOf)),
    sparseFloats: sum(results.flatMap(({ kind, value }) => (kind === 'sparseRows' ? perRow(value) : []))),
  };
}
