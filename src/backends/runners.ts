/** The runners of a compiled program. The native and ONNX Runtime back ends differ only in how they load a plan. */
import { type Plan, type ResultKind, ROWS } from '../plan/plan.ts';
import { type DrawContext, fillDraw, keyOfDraw } from '../plan/random.ts';
import type { TensorData } from '../plan/signature.ts';
import type { ForwardRunner, RunnerOptions, StepRequest, TrainingRunner, TrainingRunnerOptions } from './contract.ts';
import { type ArrayAllocator, checkRows, Ports, perRowCount } from './ports.ts';
import type { CompiledProgram } from './programs.ts';

/** A loaded plan, which reads and writes the arrays of its ports in place. */
export interface LoadedPlan {
  readonly scratchBytes?: number;
  /** Returns no promise if it has finished synchronously. */
  run(rows: number, sumAcross?: StepRequest['sumAcross']): Promise<unknown> | undefined;
  free(): unknown;
}

export interface PlanLoader {
  readonly allocateArray?: ArrayAllocator;
  /** Loads the program's main plan, and binds every input that the plan reads. */
  load(ports: Ports): LoadedPlan | Promise<LoadedPlan>;
  loadConstraints(plan: Plan, ports: Ports): LoadedPlan | Promise<LoadedPlan>;
}

function resultsOf<Data extends TensorData>(ports: Ports, { results }: Plan, kind: ResultKind, rows: number): Data[] {
  return results
    .filter((port) => port.kind === kind)
    .sort((a, b) => a.index - b.index)
    .map((port) => ports.view(port, rows));
}

/** Returns a function that writes a run's row count, and each random draw's values or hash key. */
function preparer(ports: Ports, { draws }: CompiledProgram): (context: DrawContext) => void {
  const rows = ports.array('rows', 'int32', []);
  // Recurrent cells draw masks that they never use. Those have no port.
  const used = draws
    .map((draw, index) => ({ draw, index, key: ports.find('key', index), values: ports.find('random', index) }))
    .filter(({ key, values }) => key ?? values);
  return (context) => {
    rows[0] = context.rows;
    for (const { draw, index, key, values } of used) {
      if (key) key[0] = keyOfDraw(context.seed, context.step, index);
      if (values) fillDraw(draw, index, context, values);
    }
  };
}

/** Results go to separate arrays first, since a plan may write an output before it has read all inputs. */
async function openConstraints({ signature, constraints }: CompiledProgram, weights: Float32Array, loader: PlanLoader) {
  if (!constraints) return undefined;
  const ports = new Ports(signature, 1, loader.allocateArray);
  ports.provide('weight', weights);
  const loaded = await loader.loadConstraints(constraints, ports);
  const copies = constraints.results.map(
    (port) => [ports.view(port, 1), signature.weights[port.index].offset] as const,
  );
  return {
    async run() {
      await loaded.run(1);
      for (const [values, offset] of copies) weights.set(values, offset);
    },
    free: () => loaded.free(),
  };
}

export async function compiledTrainingRunner(
  program: CompiledProgram,
  { maxRows, weights, gradients, hasPeers }: Omit<TrainingRunnerOptions, 'threads'>,
  loader: PlanLoader,
): Promise<TrainingRunner> {
  const { plan, signature } = program;
  const ports = new Ports(signature, maxRows, loader.allocateArray);
  ports.provide('weight', weights);
  ports.provide('gradient', gradients);
  ports.provide('assigned', gradients);
  const loaded = await loader.load(ports);
  const constraints = await openConstraints(program, weights, loader);
  const positions = ports.array<Int32Array>('positions', 'int32', [ROWS]);
  const penaltyScale = ports.array('penaltyScale', 'float32', []);
  const objective = ports.array('objective', 'float32', []);
  const prepare = preparer(ports, program);
  const resultAt = perRowCount((rows) => {
    const sparseRows = resultsOf<Float32Array>(ports, plan, 'sparseRows', rows);
    return {
      outputs: resultsOf<Float32Array>(ports, plan, 'output', rows),
      sparse: resultsOf<Int32Array>(ports, plan, 'sparseIds', rows).map((ids, i) => ({ ids, rows: sparseRows[i] })),
    };
  });
  return {
    ...ports.batch(),
    rowWeights: ports.array('rowWeights', 'float32', [ROWS]),
    positions,
    scratchBytes: loaded.scratchBytes,
    async step(request) {
      const { rows, seed, step } = request;
      if (rows > 0 || !hasPeers) checkRows(rows, maxRows);
      penaltyScale[0] = request.penaltyScale;
      prepare({ rows, seed, step, positions });
      const running = loaded.run(rows, request.sumAcross);
      if (running) await running;
      const { outputs, sparse } = resultAt(rows);
      return { objective: objective[0], outputs, sparse };
    },
    constrain: constraints?.run,
    dispose: async () => void (await Promise.all([loaded.free(), constraints?.free()])),
  };
}

export async function compiledForwardRunner(
  program: CompiledProgram,
  { maxRows, weights }: Omit<RunnerOptions, 'threads'>,
  loader: PlanLoader,
): Promise<ForwardRunner> {
  const { plan, signature } = program;
  const ports = new Ports(signature, maxRows, loader.allocateArray);
  ports.provide('weight', weights);
  const loaded = await loader.load(ports);
  const positions = ports.array<Int32Array>('positions', 'int32', [ROWS]);
  for (let row = 0; row < maxRows; row++) positions[row] = row;
  const prepare = preparer(ports, program);
  const resultAt = perRowCount((rows) => ({
    outputs: resultsOf<Float32Array>(ports, plan, 'output', rows),
    losses: resultsOf<Float32Array>(ports, plan, 'losses', rows).at(0),
  }));
  let runs = 0;
  return {
    ...ports.batch(),
    async run(rows) {
      checkRows(rows, maxRows);
      prepare({ rows, seed: 0, step: runs++, positions });
      const running = loaded.run(rows);
      if (running) await running;
      return resultAt(rows);
    },
    dispose: async () => void (await loaded.free()),
  };
}
