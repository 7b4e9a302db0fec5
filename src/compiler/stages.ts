import { type Plan, sizeOf } from '../plan/plan.ts';

/**
 * Groups dense gradients, in the order that they are computed, into at most `count` shares of similar size, and gives
 * the weights of each. Sparse gradients come last.
 */
export function stagesOf({ nodes, results }: Plan, count = 1): number[][] {
  const places = new Map(nodes.flatMap((node, place) => node.outputs.map((output) => [output, place])));
  const dense = results
    .filter(({ kind }) => kind === 'gradient')
    .sort((a, b) => (places.get(a.value) ?? -1) - (places.get(b.value) ?? -1));
  const share = dense.reduce((total, { value }) => total + sizeOf(value.shape), 0) / count;
  const stages: number[][] = [[]];
  let filled = 0;
  for (const { index, value } of dense) {
    const size = sizeOf(value.shape);
    // Cut before the gradient that would overshoot by more than the stage now falls short, but never for a trifle.
    if (stages.length < count && filled + size / 2 > share && Math.min(filled, size) >= share / 4) {
      stages.push([]);
      filled = 0;
    }
    stages[stages.length - 1].push(index);
    filled += size;
  }
  stages[stages.length - 1].push(...results.filter(({ kind }) => kind === 'sparseRows').map(({ index }) => index));
  return stages;
}
