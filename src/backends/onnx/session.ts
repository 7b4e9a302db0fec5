import type { Tensor } from 'onnxruntime-common';
import ort from 'onnxruntime-node';
import { shapeAt } from '../../plan/shapes.ts';
import { perRowCount } from '../batch.ts';
import type { Buffers } from './buffers.ts';
import { type Binding, DECOY, type Graph } from './graph.ts';

/** One graph on ONNX Runtime, reading and writing its buffers in place. */
export interface Session {
  run(rows: number): Promise<unknown>;
  release(): Promise<void>;
}

const ERRORS_ONLY = 3;

/**
 * After a run has filled its outputs in place, the Node binding copies each of them into a new array, which is a
 * sixth of the step of a large dense model. It stops at the first output of a type that it cannot convert, so asking
 * for the decoy too trades those copies for an exception. From this many elements on, the exception is cheaper.
 */
const DECOY_FROM_ELEMENTS = 10_000;

function ignoreDecoy(error: Error): void {
  if (!error.message.startsWith('Non tensor type')) throw error;
}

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
  const tensorsAt = perRowCount((rows) => {
    const outputs = tensorsOf(graph.outputs, rows);
    const elements = Object.values(outputs).reduce((total, { size }) => total + size, 0);
    const fetches = elements < DECOY_FROM_ELEMENTS ? outputs : { [DECOY]: null, ...outputs };
    return { feeds: tensorsOf(graph.inputs, rows), fetches };
  });
  return {
    run(rows) {
      const { feeds, fetches } = tensorsAt(rows);
      return session.run(feeds, fetches).catch(ignoreDecoy);
    },
    release: () => session.release(),
  };
}
