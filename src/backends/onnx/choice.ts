import ort from 'onnxruntime-node';
import type { RunnerOptions } from '../contract.ts';
import type { CompiledProgram, Graph } from '../programs.ts';
import { kernelsFit } from './kernels/open.ts';

let blockSize: Promise<number | undefined> | undefined;

async function measure(probe: Uint8Array): Promise<number | undefined> {
  // Without blocked kernels for this processor, ONNX Runtime does not know the probe's operator.
  const session = await ort.InferenceSession.create(probe, { intraOpNumThreads: 1 }).catch(() => undefined);
  if (!session) return undefined;
  const [block] = Object.values(await session.run({}));
  await session.release();
  return block.size;
}

/** The program's fastest graphs that this processor can run. */
export async function graphsFor(
  { graphs, blocked }: CompiledProgram,
  { threads, maxRows }: Omit<RunnerOptions, 'weights'>,
): Promise<readonly Graph[]> {
  if (!blocked) return graphs;
  blockSize ??= measure(blocked.probe);
  const size = (await blockSize) ?? 0;
  const sparse = blocked.sparse?.[size];
  // The runtime's own kernels use one thread, and with two, ONNX Runtime's dense ones overtake them.
  if (sparse && threads === 1 && kernelsFit(sparse, maxRows)) return sparse;
  return blocked.graphs[size] ?? graphs;
}
