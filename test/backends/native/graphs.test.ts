/** For a longer search: GRAPH_SEEDS=500 npx vitest run test/backends/native/graphs.test.ts */
import { expect, test } from 'vitest';
import { expectSameAsTfjs } from '../../compiler/oracle.ts';
import { nativeTargets } from '../../compiler/targets.ts';
import { describeGraph, KINDS, modelOfGraph, randomGraph } from './random-graphs.ts';

const SEEDS = Array.from({ length: Number(process.env.GRAPH_SEEDS ?? 30) }, (_, index) => index + 1);

test.each(SEEDS)('random graph %i has the values and gradients of eager tfjs', async (seed) => {
  const graph = randomGraph(seed);
  try {
    await expectSameAsTfjs({ model: modelOfGraph(graph), targets: nativeTargets }, { rowCounts: graph.rowCounts });
  } catch (cause) {
    throw new Error(`${(cause as Error).message}\n${describeGraph(graph)}`, { cause });
  }
});

test('the graphs have every kind of operation, awkward and padded lengths, and values with several readers', () => {
  const graphs = SEEDS.map(randomGraph);
  const nodes = graphs.flatMap((graph) => graph.nodes);
  expect(new Set(nodes.map(({ kind }) => kind))).toEqual(new Set(KINDS));
  expect(nodes.map(({ shape }) => shape.at(-1))).toEqual(expect.arrayContaining([1, 3, 17, 65, 128, 256]));
  const sharing = graphs.filter(({ nodes }) => new Set(nodes.map(({ operand }) => operand)).size < nodes.length);
  expect(sharing.length).toBeGreaterThan(SEEDS.length / 3);
});
