/** The driver does not know its executors' processors, so it encodes a plan for each kind, and they choose. */

import type { CompiledProgram, Graph, GraphsByBlock } from '../backends/programs.ts';
import { Builder, constant } from '../plan/builder.ts';
import { type Plan, ROWS } from '../plan/plan.ts';
import { encodeModel } from './onnx/encode.ts';
import { hasSpatialNodes, type Passes, passes, specialise } from './passes/index.ts';
import { BLOCKED } from './passes/layout/blocks.ts';
import { cutIntoGraphs, groupResults } from './stages.ts';

/** The floats in a vector register: of SSE and AVX kernels, and of AVX-512. */
const BLOCK_SIZES = [8, 16];

/** A model whose output is four channels, filled up to one block. */
function blockSizeProbe(): Uint8Array {
  const builder = new Builder();
  const pixel = constant([0, 0, 0, 0], [1, 4, 1, 1]);
  const value = builder.emit('ReorderInput', [pixel], [1, ROWS, 1, 1], { domain: BLOCKED });
  return encodeModel({ inputs: [], nodes: builder.nodes, outputs: [{ name: 'block', value }] }, pixel);
}

export function encodePlan(
  plan: Plan,
  stageCount = 1,
  use: Passes = passes,
): Pick<CompiledProgram, 'graphs' | 'stages' | 'blocked'> {
  const { groups, stages } = groupResults(plan, stageCount);
  const graphsFor = (blockSize: number | undefined, chosen: Passes): Graph[] =>
    cutIntoGraphs(specialise(plan, blockSize, chosen), groups);
  const graphs = graphsFor(undefined, use);
  if (!hasSpatialNodes(plan)) return { graphs, stages };
  const byBlock = (chosen: Passes): GraphsByBlock =>
    Object.fromEntries(BLOCK_SIZES.map((size) => [size, graphsFor(size, chosen)]));
  const fastest = byBlock(use);
  const hasKernels = fastest[BLOCK_SIZES[0]].some(({ kernels }) => kernels.length > 0);
  const choices = hasKernels
    ? { graphs: byBlock({ ...use, skipPooledZeros: undefined }), sparse: fastest }
    : { graphs: fastest };
  return { graphs, stages, blocked: { probe: blockSizeProbe(), ...choices } };
}
