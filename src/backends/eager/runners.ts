import * as tf from '@tensorflow/tfjs';
import { withDraws } from '../../model/draws.ts';
import { variableOf, weightsOf } from '../../model/layers.ts';
import { differentiate, type Objective, runForward, type TensorBatch } from '../../model/objective.ts';
import { tensorValues } from '../../model/values.ts';
import { assignWeights } from '../../model/weights.ts';
import { type Draw, type DrawContext, fillDraw } from '../../plan/random.ts';
import { elementCount, shapeAcross, shapeAt } from '../../plan/shapes.ts';
import type { Signature, TensorData, TensorSlot } from '../../plan/signature.ts';
import type { BatchBuffers, ForwardRunner, RunnerOptions, TrainingRunner, TrainingRunnerOptions } from '../contract.ts';
import { checkRows, Ports } from '../ports.ts';
import type { EagerProgram } from '../programs.ts';
import { withReplacedKernels } from './kernels.ts';
import { loadObjective } from './load.ts';

function tensorsOf(signature: Signature, buffers: BatchBuffers, rows: number): TensorBatch {
  const tensorOf = ({ shape, dtype }: TensorSlot, data: TensorData): tf.Tensor =>
    tf.tensor(data.slice(0, rows * elementCount(shape)), [rows, ...shape], dtype);
  return {
    inputs: signature.inputs.map((slot, i) => tensorOf(slot, buffers.inputs[i])),
    labels: signature.labels.map((slot, i) => tensorOf(slot, buffers.labels[i])),
  };
}

/**
 * Returns a function that runs tfjs code with the random values that the compiled engine would use. One batch cannot
 * show which axis of a random tensor holds the rows, so the first run that draws any is followed by dry runs at two row
 * counts, and then repeated.
 */
function seededRuns(dryRun: (rows: number) => void): <R>(context: DrawContext, body: () => R) => R {
  const DRY_RUN_ROWS = [2, 3];
  const drawsAt = (rows: number): Draw[] => {
    const draws: Draw[] = [];
    const record = (draw: Draw): tf.Tensor => {
      draws.push(draw);
      return tf.fill([...draw.shape], draw.offset + draw.scale / 2, draw.dtype);
    };
    tf.tidy(() => withDraws(record, () => dryRun(rows)));
    return draws;
  };
  let shapes: (number[] | undefined)[] | undefined;
  let drawsSeen = false;

  const run = <R>(context: DrawContext, body: () => R): R => {
    let index = 0;
    const replace = (draw: Draw): tf.Tensor => {
      drawsSeen = true;
      const inferred = shapes?.[index];
      const fits = inferred && tf.util.arraysEqual(shapeAt(inferred, context.rows), [...draw.shape]);
      const values = new (draw.dtype === 'int32' ? Int32Array : Float32Array)(elementCount(draw.shape));
      fillDraw(fits ? { ...draw, shape: inferred } : draw, index++, context, values);
      return tf.tensor(values, [...draw.shape], draw.dtype);
    };
    return withDraws(replace, body);
  };
  return (context, body) => {
    const result = run(context, body);
    if (shapes || !drawsSeen) return result;
    const [few, more] = DRY_RUN_ROWS.map(drawsAt);
    shapes = few.map((draw, i) => more[i] && shapeAcross([draw.shape, more[i].shape], DRY_RUN_ROWS));
    return run(context, body);
  };
}

/** A dry run uses copies of the batch's first row, which is known to be valid input. */
function dryRunOf(objective: Objective, signature: Signature, buffers: BatchBuffers, training: boolean) {
  return (rows: number): void => {
    const first = tensorsOf(signature, buffers, 1);
    const repeat = (row: tf.Tensor): tf.Tensor => tf.concat(Array(rows).fill(row));
    const batch = { inputs: first.inputs.map(repeat), labels: first.labels.map(repeat) };
    runForward(objective, batch, training);
  };
}

const floatsOf = (tensor: tf.Tensor): Float32Array => tensorValues(tensor, 'float32');

export async function openTraining(program: EagerProgram, options: TrainingRunnerOptions): Promise<TrainingRunner> {
  const { signature } = program;
  const objective = await loadObjective(program, options.threads);
  const { model } = objective;
  const buffers = new Ports(signature, options.maxRows).batch();
  const rowWeights = new Float32Array(options.maxRows);
  const positions = new Int32Array(options.maxRows);
  const seeded = seededRuns(dryRunOf(objective, signature, buffers, true));
  const weights = weightsOf(model).map((weight, i) => ({ weight, ...signature.weights[i] }));
  const trained = weights.filter(({ role }) => role === 'dense');
  const constrained = trained.filter(({ weight }) => weight.constraint);

  return {
    ...buffers,
    rowWeights,
    positions,
    async step({ rows, seed, step, penaltyScale }) {
      checkRows(rows, options.maxRows);
      let outputs: Float32Array[] = [];
      const computeObjective = (): number => {
        assignWeights(model, signature, options.weights);
        const batch = {
          ...tensorsOf(signature, buffers, rows),
          rowWeights: tf.tensor1d(rowWeights.slice(0, rows)),
          penaltyScale: tf.scalar(penaltyScale),
        };
        const variables = trained.map(({ weight }) => variableOf(weight));
        const { value, grads } = differentiate(objective, batch, variables, (tensors) => {
          outputs = tensors.map(floatsOf);
        });
        for (const [i, { offset, size }] of trained.entries()) {
          const gradient = grads[i];
          if (gradient) options.gradients.set(floatsOf(gradient), offset);
          else options.gradients.fill(0, offset, offset + size);
        }
        for (const { weight, role, offset } of weights) {
          if (role === 'state') options.gradients.set(floatsOf(weight.read()), offset);
        }
        return floatsOf(value)[0];
      };
      const value = seeded({ rows, seed, step, positions }, () => withReplacedKernels(() => tf.tidy(computeObjective)));
      return { objective: value, outputs, sparse: [] };
    },
    constrain:
      constrained.length === 0
        ? undefined
        : async () => {
            for (const { weight, offset, size, shape } of constrained) {
              const slot = options.weights.subarray(offset, offset + size);
              tf.tidy(() => slot.set(floatsOf(weight.constraint.apply(tf.tensor(slot.slice(), [...shape])))));
            }
          },
    dispose: async () => void model.dispose(),
  };
}

export async function openForward(program: EagerProgram, options: RunnerOptions): Promise<ForwardRunner> {
  const { signature } = program;
  const objective = await loadObjective(program, options.threads);
  const buffers = new Ports(signature, options.maxRows).batch();
  const positions = Int32Array.from({ length: options.maxRows }, (_, row) => row);
  const seeded = seededRuns(dryRunOf(objective, signature, buffers, false));
  let runs = 0;
  return {
    ...buffers,
    async run(rows) {
      checkRows(rows, options.maxRows);
      return seeded({ rows, seed: 0, step: runs++, positions }, () =>
        tf.tidy(() => {
          assignWeights(objective.model, signature, options.weights);
          const batch = tensorsOf(signature, buffers, rows);
          const { outputs, losses } = runForward(objective, batch, false);
          return { outputs: outputs.map(floatsOf), ...(losses && { losses: floatsOf(losses) }) };
        }),
      );
    },
    dispose: async () => void objective.model.dispose(),
  };
}
