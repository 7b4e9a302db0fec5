import type { Tensor } from 'onnxruntime-common';
import ort from 'onnxruntime-node';
import { shapeAt } from '../../plan/shapes.ts';
import { perRowCount } from '../batch.ts';
import type { Buffers } from './buffers.ts';
import type { Binding, Graph } from './graph.ts';

/** One graph on ONNX Runtime, reading and writing its buffers in place. */
export interface Session {
  run(rows: number): Promise<unknown>;
  release(): Promise<void>;
}

const ERRORS_ONLY = 3;

export async function openSession(graph: Graph, buffers: Buffers, threads: number): Promise<Session> {
  const session = await ort.InferenceSession.create(graph.onnx, {
    intraOpNumThreads: threads,
    interOpNumThreads: 1,
    executionMode: 'sequential',
    // The compiler's passes have done this work, and ONNX Runtime would spend seconds on an unrolled recurrent layer.
    graphOptimizationLevel: 'disabled',
    // In 1.17, a planned pattern lets an output that nothing reads overwrite a live value, from the second run on.
    enableMemPattern: false,
    logSeverityLevel: ERRORS_ONLY,
  });
  const tensorsOf = (bindings: readonly Binding[], rows: number): Record<string, Tensor> =>
    Object.fromEntries(
      bindings.map((binding) => [
        binding.name,
        new ort.Tensor(binding.dtype, buffers.view(binding, rows), shapeAt(binding.shape, rows)),
      ]),
    );
  const tensorsAt = perRowCount((rows) => ({
    feeds: tensorsOf(graph.inputs, rows),
    fetches: tensorsOf(graph.outputs, rows),
  }));
  return {
    run(rows) {
      const { feeds, fetches } = tensorsAt(rows);
      return session.run(feeds, fetches);
    },
    release: () => session.release(),
  };
}
