import ort from 'onnxruntime-node';
import type { CompiledProgram, Graph } from '../programs.ts';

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
export async function graphsFor({ graphs, blocked }: CompiledProgram): Promise<readonly Graph[]> {
  if (!blocked) return graphs;
  blockSize ??= measure(blocked.probe);
  return blocked.graphs[(await blockSize) ?? 0] ?? graphs;
}
