/** Specialises a program for this processor. */

import ort from 'onnxruntime-node';
import { Builder, constant } from '../../plan/builder.ts';
import { type BackendNode, ROWS } from '../../plan/plan.ts';
import type { CompiledProgram } from '../programs.ts';
import { encodeModel } from './encode.ts';
import { type Graph, graphOf } from './graph.ts';
import { hasSpatialNodes, type OnnxPasses, onnxPasses, specialise } from './specialise.ts';

/** The floats in a vector register: 8 for the SSE and AVX kernels, 16 for AVX-512. */
const PACK_SIZES = [8, 16];

let measured: Promise<number | undefined> | undefined;

/** Runs a probe model that pads four channels to one channel pack, and reads the size of its output. */
async function measurePackSize(): Promise<number | undefined> {
  const builder = new Builder<BackendNode>();
  const value = builder.emit('nchwc.ReorderInput', [constant([0, 0, 0, 0], [1, 4, 1, 1])], [1, ROWS, 1, 1], {});
  const probe = encodeModel({ inputs: [], nodes: builder.nodes, outputs: [{ name: 'pack', value }] });
  // Without NCHWc kernels for this processor, ONNX Runtime rejects the probe's operator.
  const session = await ort.InferenceSession.create(probe, { intraOpNumThreads: 1 }).catch(() => undefined);
  if (!session) return undefined;
  const [pack] = Object.values(await session.run({}));
  await session.release();
  return PACK_SIZES.find((size) => size === pack.size);
}

/** The program's fastest graph that this processor can run. */
export async function graphFor({ plan }: CompiledProgram, use: OnnxPasses = onnxPasses): Promise<Graph> {
  if (!hasSpatialNodes(plan)) return graphOf(specialise(plan, undefined, use));
  measured ??= measurePackSize();
  return graphOf(specialise(plan, await measured, use));
}
