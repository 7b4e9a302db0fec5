import type { Plan } from '../../plan/plan.ts';
import { type DrawContext, fillDraw } from '../../plan/random.ts';
import type { TensorData } from '../../plan/signature.ts';
import { allocateBatch, checkRows, perRowCount } from '../batch.ts';
import type { BatchBuffers, ForwardRunner, RunnerOptions, TrainingRunner, TrainingRunnerOptions } from '../contract.ts';
import type { CompiledProgram } from '../programs.ts';
import { type BufferData, Buffers } from './buffers.ts';
import { graphFor } from './choice.ts';
import { type BufferKind, type Graph, graphOf } from './graph.ts';
import { openSession, type Session } from './session.ts';
import { specialise } from './specialise.ts';

function slotsOf(program: CompiledProgram, flat: Float32Array): Float32Array[] {
  return program.signature.weights.map(({ offset, size }) => flat.subarray(offset, offset + size));
}

function prepare(program: CompiledProgram, options: RunnerOptions): { batch: BatchBuffers; buffers: Buffers } {
  const batch = allocateBatch(program.signature, options.maxRows);
  const buffers = new Buffers(options.maxRows);
  buffers.provide('input', batch.inputs);
  buffers.provide('label', batch.labels);
  buffers.provide('weight', slotsOf(program, options.weights));
  return { batch, buffers };
}

/** The buffers that the graph writes under one kind, in the order of their indices. */
function resultsOf<T extends BufferData>(graph: Graph, buffers: Buffers, kind: BufferKind, rows: number): T[] {
  return graph.outputs
    .filter((binding) => binding.kind === kind)
    .sort((a, b) => a.index - b.index)
    .map((binding) => buffers.view(binding, rows) as T);
}

function drawFiller(program: CompiledProgram, graph: Graph, buffers: Buffers): (context: DrawContext) => void {
  // Recurrent cells draw masks that they never use. The graph does not read those.
  const read = graph.inputs.filter(({ kind }) => kind === 'random');
  const targetsAt = perRowCount((rows) =>
    read.map((binding) => ({ index: binding.index, target: buffers.view(binding, rows) as TensorData })),
  );
  return (context) => {
    for (const { index, target } of targetsAt(context.rows)) fillDraw(program.draws[index], index, context, target);
  };
}

/** The results have buffers of their own, since ONNX Runtime may write an output before it has read all inputs. */
async function openConstraints(program: CompiledProgram, plan: Plan, weights: Float32Array): Promise<Session> {
  const graph = graphOf(specialise(plan));
  const slots = slotsOf(program, weights);
  const buffers = new Buffers(1);
  buffers.provide('weight', slots);
  const session = await openSession(graph, buffers, 1);
  return {
    async run() {
      await session.run(1);
      for (const binding of graph.outputs) slots[binding.index].set(buffers.view(binding, 1) as Float32Array);
    },
    release: session.release,
  };
}

export async function openTraining(program: CompiledProgram, options: TrainingRunnerOptions): Promise<TrainingRunner> {
  return openTrainingOn(await graphFor(program), program, options);
}

/** With a graph of the caller's choice, to measure a pass. */
export async function openTrainingOn(
  graph: Graph,
  program: CompiledProgram,
  options: TrainingRunnerOptions,
): Promise<TrainingRunner> {
  const { batch, buffers } = prepare(program, options);
  const rowWeights = new Float32Array(options.maxRows);
  const positions = new Int32Array(options.maxRows);
  const penaltyScale = new Float32Array(1);
  const objective = new Float32Array(1);
  buffers.provide('rowWeights', [rowWeights]);
  buffers.provide('penaltyScale', [penaltyScale]);
  buffers.provide('objective', [objective]);
  buffers.provide('gradient', slotsOf(program, options.gradients));
  buffers.provide('assigned', slotsOf(program, options.gradients));

  const session = await openSession(graph, buffers, options.threads);
  const constraints = program.constraints && (await openConstraints(program, program.constraints, options.weights));
  const fillDraws = drawFiller(program, graph, buffers);
  const resultAt = perRowCount((rows) => {
    const sparseRows = resultsOf<Float32Array>(graph, buffers, 'sparseRows', rows);
    return {
      outputs: resultsOf<Float32Array>(graph, buffers, 'output', rows),
      sparse: resultsOf<Int32Array>(graph, buffers, 'sparseIds', rows).map((ids, i) => ({ ids, rows: sparseRows[i] })),
    };
  });

  return {
    ...batch,
    rowWeights,
    positions,
    async step(request) {
      const { rows, seed, step } = request;
      checkRows(rows, options.maxRows);
      penaltyScale[0] = request.penaltyScale;
      fillDraws({ rows, seed, step, positions });
      await session.run(rows);
      const { outputs, sparse } = resultAt(rows);
      return { objective: objective[0], outputs, sparse };
    },
    constrain: constraints && (async () => void (await constraints.run(1))),
    async dispose() {
      await Promise.all([session.release(), constraints?.release()]);
    },
  };
}

export async function openForward(program: CompiledProgram, options: RunnerOptions): Promise<ForwardRunner> {
  const { batch, buffers } = prepare(program, options);
  const graph = await graphFor(program);
  const session = await openSession(graph, buffers, options.threads);
  const fillDraws = drawFiller(program, graph, buffers);
  const positions = Int32Array.from({ length: options.maxRows }, (_, row) => row);
  const resultAt = perRowCount((rows) => ({
    outputs: resultsOf<Float32Array>(graph, buffers, 'output', rows),
    losses: resultsOf<Float32Array>(graph, buffers, 'losses', rows).at(0),
  }));
  let runs = 0;
  return {
    ...batch,
    async run(rows) {
      checkRows(rows, options.maxRows);
      fillDraws({ rows, seed: 0, step: runs++, positions });
      await session.run(rows);
      return resultAt(rows);
    },
    dispose: session.release,
  };
}
