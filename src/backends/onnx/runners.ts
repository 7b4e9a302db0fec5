import type { Tensor } from 'onnxruntime-common';
import ort from 'onnxruntime-node';
import { shapeAt } from '../../plan/shapes.ts';
import type { ForwardRunner, RunnerOptions, TrainingRunner, TrainingRunnerOptions } from '../contract.ts';
import { type Ports, perRowCount } from '../ports.ts';
import type { CompiledProgram } from '../programs.ts';
import { compiledForwardRunner, compiledTrainingRunner, type LoadedPlan, type PlanLoader } from '../runners.ts';
import { graphFor } from './choice.ts';
import { type Graph, type GraphPort, graphOf, ROW_COUNT_INPUT } from './graph.ts';
import { specialise } from './specialise.ts';

const ERRORS_ONLY = 3;

async function openSession(graph: Graph, ports: Ports, threads: number): Promise<LoadedPlan> {
  const session = await ort.InferenceSession.create(graph.onnx, {
    intraOpNumThreads: threads,
    interOpNumThreads: 1,
    executionMode: 'sequential',
    // The compiler's passes have done this work, and ONNX Runtime would spend seconds on an unrolled recurrent layer.
    graphOptimizationLevel: 'disabled',
    // In 1.17, a memory pattern lets an unused output overwrite a live value, from the second run on.
    enableMemPattern: false,
    logSeverityLevel: ERRORS_ONLY,
  });
  for (const port of graph.inputs) ports.bind(port);
  const tensorsOf = (list: readonly GraphPort[], rows: number): Record<string, Tensor> =>
    Object.fromEntries(
      list.map((port) => [
        port.name,
        new ort.Tensor(port.value.dtype, ports.view(port, rows), shapeAt(port.value.shape, rows)),
      ]),
    );
  const tensorsAt = perRowCount((rows) => ({
    feeds: { ...tensorsOf(graph.inputs, rows), [ROW_COUNT_INPUT]: new ort.Tensor(BigInt64Array.of(BigInt(rows))) },
    fetches: tensorsOf(graph.outputs, rows),
  }));
  return {
    run(rows) {
      const { feeds, fetches } = tensorsAt(rows);
      return session.run(feeds, fetches);
    },
    free: () => session.release(),
  };
}

const loaderOf = (graph: Graph, threads: number): PlanLoader => ({
  load: (ports) => openSession(graph, ports, threads),
  loadConstraints: (plan, ports) => openSession(graphOf(specialise(plan)), ports, 1),
});

/** A benchmark passes its own `graph`, to measure a pass. */
export async function openTraining(
  program: CompiledProgram,
  options: TrainingRunnerOptions,
  graph?: Graph,
): Promise<TrainingRunner> {
  return compiledTrainingRunner(program, options, loaderOf(graph ?? (await graphFor(program)), options.threads));
}

export async function openForward(program: CompiledProgram, options: RunnerOptions): Promise<ForwardRunner> {
  return compiledForwardRunner(program, options, loaderOf(await graphFor(program), options.threads));
}
