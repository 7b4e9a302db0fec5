import { type DType, type Plan, type ResultKind, ROWS, type Shape } from '../../plan/plan.ts';
import { type DrawContext, fillDraw, keyOfDraw } from '../../plan/random.ts';
import { elementCount, shapeAt } from '../../plan/shapes.ts';
import type { TensorData, TensorSlot } from '../../plan/signature.ts';
import { simplify } from '../../plan/simplify/index.ts';
import { checkRows, perRowCount } from '../batch.ts';
import type {
  BatchBuffers,
  ForwardRunner,
  MatmulPrecision,
  RunnerOptions,
  TrainingRunner,
  TrainingRunnerOptions,
} from '../contract.ts';
import type { CompiledProgram } from '../programs.ts';
import type { BoundKind } from './lower/plan.ts';
import { type ArrayAllocator, Ports } from './ports.ts';
import { type Instruments, NativeStep } from './step.ts';
import type { Threads } from './system/threads.ts';

export interface Machine extends Instruments {
  readonly threads: Threads;
  readonly allocateArray?: ArrayAllocator;
  /** Of the training step. Scores and predictions stay in float32, as those of the saved model are. */
  readonly precision?: MatmulPrecision;
}

type Options<Given> = Omit<Given, 'threads'>;

function arrayOf<Data extends TensorData>(ports: Ports, kind: BoundKind, dtype: DType, shape: Shape, index = 0): Data {
  return ports.array({ kind, index, value: { dtype, shape } });
}

function batchOf(ports: Ports, { signature }: CompiledProgram): BatchBuffers {
  const arraysOf = (kind: BoundKind, slots: readonly TensorSlot[]): TensorData[] =>
    slots.map(({ dtype, shape }, index) => arrayOf(ports, kind, dtype, [ROWS, ...shape], index));
  return { inputs: arraysOf('input', signature.inputs), labels: arraysOf('label', signature.labels) };
}

/** The parts of the results of one kind that so many rows fill, in the order of their indices. */
function resultsOf<Data extends TensorData>(ports: Ports, { results }: Plan, kind: ResultKind, rows: number): Data[] {
  return results
    .filter((port) => port.kind === kind)
    .sort((a, b) => a.index - b.index)
    .map((port) => ports.array(port).subarray(0, elementCount(shapeAt(port.value.shape, rows))) as Data);
}

/** Gives a function that tells the code a step's rows and random keys, and draws what the code cannot. */
function preparer(ports: Ports, { draws }: CompiledProgram): (context: DrawContext) => void {
  const rows = arrayOf(ports, 'rows', 'int32', []);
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

/** The results have arrays of their own, since a constraint may read a weight that is being written. */
function openConstraints(
  program: CompiledProgram,
  plan: Plan,
  weights: Float32Array,
  machine: Machine,
): { run(): Promise<void>; free(): void } {
  const ports = new Ports(program.signature, 1, machine.allocateArray);
  ports.provide('weight', weights);
  const step = new NativeStep({ plan: simplify(plan), draws: [], maxRows: 1, bind: ports.bind }, machine.threads, {
    allocate: machine.allocate,
  });
  const copies = plan.results.map((port) => ({
    from: ports.array(port),
    offset: program.signature.weights[port.index].offset,
  }));
  return {
    async run() {
      step.run(1);
      for (const { from, offset } of copies) weights.set(from, offset);
    },
    free: () => step.free(),
  };
}

export function openTraining(
  program: CompiledProgram,
  options: Options<TrainingRunnerOptions>,
  machine: Machine,
): TrainingRunner {
  const { plan, draws, signature } = program;
  const { maxRows, weights, gradients, hasPeers } = options;
  const ports = new Ports(signature, maxRows, machine.allocateArray);
  ports.provide('weight', weights);
  ports.provide('gradient', gradients);
  ports.provide('assigned', gradients);
  const { precision, threads } = machine;
  const step = new NativeStep({ plan, draws, maxRows, hasPeers, precision, bind: ports.bind }, threads, machine);
  const constraints = program.constraints && openConstraints(program, program.constraints, weights, machine);
  const positions = arrayOf<Int32Array>(ports, 'positions', 'int32', [ROWS]);
  const [penaltyScale, objective] = (['penaltyScale', 'objective'] as const).map((kind) =>
    arrayOf(ports, kind, 'float32', []),
  );
  const prepare = preparer(ports, program);
  const resultAt = perRowCount((rows) => {
    const sparseRows = resultsOf<Float32Array>(ports, plan, 'sparseRows', rows);
    return {
      outputs: resultsOf<Float32Array>(ports, plan, 'output', rows),
      sparse: resultsOf<Int32Array>(ports, plan, 'sparseIds', rows).map((ids, table) => ({
        ids,
        rows: sparseRows[table],
      })),
    };
  });
  return {
    ...batchOf(ports, program),
    rowWeights: arrayOf(ports, 'rowWeights', 'float32', [ROWS]),
    positions,
    scratchBytes: step.scratchBytes,
    async step(request) {
      const { rows, seed } = request;
      if (rows > 0 || !hasPeers) checkRows(rows, maxRows);
      penaltyScale[0] = request.penaltyScale;
      prepare({ rows, seed, step: request.step, positions });
      step.run(rows);
      for (let phase = 0; phase < step.exchanged.length; phase++) {
        const summing = (request.sumAcross as NonNullable<typeof request.sumAcross>)(step.exchanged[phase]);
        if (summing) await summing;
        step.run(rows, phase + 1);
      }
      const { outputs, sparse } = resultAt(rows);
      return { objective: objective[0], outputs, sparse };
    },
    constrain: constraints?.run,
    async dispose() {
      step.free();
      constraints?.free();
    },
  };
}

export function openForward(
  program: CompiledProgram,
  { maxRows, weights }: Options<RunnerOptions>,
  machine: Machine,
): ForwardRunner {
  const { plan, draws, signature } = program;
  const ports = new Ports(signature, maxRows, machine.allocateArray);
  ports.provide('weight', weights);
  const step = new NativeStep({ plan, draws, maxRows, bind: ports.bind }, machine.threads, machine);
  const positions = arrayOf<Int32Array>(ports, 'positions', 'int32', [ROWS]);
  for (let row = 0; row < maxRows; row++) positions[row] = row;
  const prepare = preparer(ports, program);
  const resultAt = perRowCount((rows) => ({
    outputs: resultsOf<Float32Array>(ports, plan, 'output', rows),
    losses: resultsOf<Float32Array>(ports, plan, 'losses', rows).at(0),
  }));
  let runs = 0;
  return {
    ...batchOf(ports, program),
    async run(rows) {
      checkRows(rows, maxRows);
      prepare({ rows, seed: 0, step: runs++, positions });
      step.run(rows);
      return resultAt(rows);
    },
    dispose: async () => step.free(),
  };
}
