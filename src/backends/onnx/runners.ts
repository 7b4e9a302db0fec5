import type { Plan } from '../../plan/plan.ts';
import { type DrawContext, fillDraw } from '../../plan/random.ts';
import type { TensorData } from '../../plan/signature.ts';
import { allocateBatch, checkRows, perRowCount } from '../batch.ts';
import type { BatchBuffers, ForwardRunner, RunnerOptions, TrainingRunner, TrainingRunnerOptions } from '../contract.ts';
import type { CompiledProgram } from '../programs.ts';
import { type BufferData, Buffers } from './buffers.ts';
import { graphsFor } from './choice.ts';
import type { BufferKind, Graph } from './graph.ts';
import { openKernels } from './kernels/open.ts';
import { openSession, type Session } from './session.ts';
import { specialise } from './specialise.ts';
import { cutIntoGraphs } from './stages.ts';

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

/** The buffers that the graphs write under one kind, in the order of their indices. */
function resultsOf<T extends BufferData>(
  graphs: readonly Graph[],
  buffers: Buffers,
  kind: BufferKind,
  rows: number,
): T[] {
  return graphs
    .flatMap((graph) => graph.outputs.filter((binding) => binding.kind === kind))
    .sort((a, b) => a.index - b.index)
    .map((binding) => buffers.view(binding, rows) as T);
}

function drawFiller(
  program: CompiledProgram,
  graphs: readonly Graph[],
  buffers: Buffers,
): (context: DrawContext) => void {
  // Recurrent cells draw masks that they never use. No graph reads those.
  const read = new Map(
    graphs.flatMap(({ inputs }) => inputs.filter(({ kind }) => kind === 'random').map((it) => [it.index, it])),
  );
  const targetsAt = perRowCount((rows) =>
    [...read].map(([index, binding]) => ({ index, target: buffers.view(binding, rows) as TensorData })),
  );
  return (context) => {
    for (const { index, target } of targetsAt(context.rows)) fillDraw(program.draws[index], index, context, target);
  };
}

/** The results have buffers of their own, since ONNX Runtime may write an output before it has read all inputs. */
async function openConstraints(program: CompiledProgram, plan: Plan, weights: Float32Array): Promise<Session> {
  const [graph] = cutIntoGraphs(specialise(plan), [[]]);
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
  return openTrainingOn(await graphsFor(program, options), program, options);
}

/** With graphs of the caller's choice, to measure a pass. */
export async function openTrainingOn(
  graphs: readonly Graph[],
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

  const kernels = openKernels(graphs, buffers, options.maxRows);
  const sessions = await Promise.all(graphs.map((graph) => openSession(graph, buffers, options.threads)));
  const constraints = program.constraints && (await openConstraints(program, program.constraints, options.weights));
  const fillDraws = drawFiller(program, graphs, buffers);
  const resultAt = perRowCount((rows) => {
    const sparseRows = resultsOf<Float32Array>(graphs, buffers, 'sparseRows', rows);
    return {
      outputs: resultsOf<Float32Array>(graphs, buffers, 'output', rows),
      sparse: resultsOf<Int32Array>(graphs, buffers, 'sparseIds', rows).map((ids, i) => ({ ids, rows: sparseRows[i] })),
    };
  });

  return {
    ...batch,
    rowWeights,
    positions,
    async step(request, afterStage) {
      const { rows, seed, step } = request;
      checkRows(rows, options.maxRows);
      penaltyScale[0] = request.penaltyScale;
      fillDraws({ rows, seed, step, positions });
      for (let graph = 0, stage = 0; graph < sessions.length; graph++) {
        if (graph > 0 && kernels[graph - 1].length === 0 && afterStage) await afterStage(stage++);
        await sessions[graph].run(rows);
        for (const kernel of kernels[graph]) kernel(rows);
      }
      const { outputs, sparse } = resultAt(rows);
      return { objective: objective[0], outputs, sparse };
    },
    constrain: constraints && (async () => void (await constraints.run(1))),
    async dispose() {
      await Promise.all([...sessions, constraints].map((session) => session?.release()));
    },
  };
}

export async function openForward(program: CompiledProgram, options: RunnerOptions): Promise<ForwardRunner> {
  const { batch, buffers } = prepare(program, options);
  const graphs = await graphsFor(program, options);
  const session = await openSession(graphs[0], buffers, options.threads);
  const fillDraws = drawFiller(program, graphs, buffers);
  const positions = Int32Array.from({ length: options.maxRows }, (_, row) => row);
  const resultAt = perRowCount((rows) => ({
    outputs: resultsOf<Float32Array>(graphs, buffers, 'output', rows),
    losses: resultsOf<Float32Array>(graphs, buffers, 'losses', rows).at(0),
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
