import { Builder } from '../builder.ts';
import { type Node, type Port, type ResultKind, sizeOf } from '../plan.ts';

type Result = Port<ResultKind>;

/** Takes the results of one stage and of the whole plan, and gives those to fetch, with the nodes that make them. */
export type Packing = (stage: readonly Result[], all: readonly Result[]) => { results: Result[]; nodes: Node[] };

/** Fetching a result from ONNX Runtime costs about as much as copying this many floats. */
const LARGEST_PACKED = 2 ** 14;

/** Small gradients that are neighbours in the flat vector leave the graph as one, under the first one's index. */
export const packGradients: Packing = (stage, all) => {
  const isSmall = (result?: Result): boolean =>
    !!result && stage.includes(result) && sizeOf(result.value.shape) <= LARGEST_PACKED;
  const dense = all.filter(({ kind }) => kind === 'gradient').sort((a, b) => a.index - b.index);
  const runs: Result[][] = [];
  for (const [place, result] of dense.entries()) {
    if (isSmall(result) && isSmall(dense[place - 1])) runs[runs.length - 1].push(result);
    else if (stage.includes(result)) runs.push([result]);
  }
  const builder = new Builder();
  const packed = runs.map((run) => {
    if (run.length === 1) return run[0];
    return {
      ...run[0],
      value: builder.concat(
        run.map(({ value }) => builder.reshape(value, [sizeOf(value.shape)])),
        0,
      ),
    };
  });
  return { results: [...stage.filter(({ kind }) => kind !== 'gradient'), ...packed], nodes: builder.nodes };
};
