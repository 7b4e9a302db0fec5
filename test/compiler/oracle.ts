/** Runs a model on an engine and in plain tfjs, from the same weights and batch, and compares everything. */

import * as tf from '@tensorflow/tfjs';
import ort from 'onnxruntime-node';
import { expect } from 'vitest';
import { type CompileRequest, compile } from '../../src/compiler/compile.ts';
import { exportOnnx } from '../../src/compiler/export.ts';
import { withDraws } from '../../src/model/draws.ts';
import { resetDropoutMasks, weightsOf } from '../../src/model/layers.ts';
import { fillDraw } from '../../src/plan/random.ts';
import { guardedArray } from '../backends/native/guards.ts';
import { openOn, targets } from './targets.ts';
import { readWeights, writeWeights } from './weights.ts';

tf.enableProdMode();

export type Request = Partial<CompileRequest> & { model: tf.LayersModel; targets?: typeof targets };

export function uniform(seed: number) {
  let state = seed;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

/** Within 1e-4 of the largest expected value, or of `scale` if that is larger. */
export function expectClose(actual: ArrayLike<number>, expected: ArrayLike<number>, what: string, scale = 0.01) {
  expect(actual.length, `length of ${what}`).toBe(expected.length);
  let worst = 0;
  let largest = scale;
  for (let i = 0; i < expected.length; i++) {
    worst = Math.max(worst, Math.abs(actual[i] - expected[i]));
    largest = Math.max(largest, Math.abs(expected[i]));
  }
  expect(worst / largest, what).toBeLessThan(1e-4);
}

export function withDefaults(request: Request): CompileRequest {
  const losses = request.model.outputs.map(() => 'meanSquaredError');
  return { mode: 'train', engine: 'compiled', losses, ...request };
}

/** Weights are seeded and never zero, so that no bias or statistic can drop out unnoticed. */
export async function openSeeded(request: Request, maxRows = 8) {
  return seededOn((request.targets ?? targets)[0], await compile(withDefaults(request)), maxRows);
}

async function seededOn(target, compiled, maxRows: number) {
  const { signature } = compiled.program;
  const size = signature.weights.reduce((total, slot) => total + slot.size, 0);
  const weights = guardedArray('float32', size);
  const gradients = guardedArray('float32', size).fill(Number.NaN);
  const next = uniform(12345);
  for (const { name, offset, size } of signature.weights) {
    for (let i = 0; i < size; i++) weights[offset + i] = name.endsWith('variance') ? 0.5 + next() : next() - 0.5;
  }
  const runner = await openOn(target, 'openTraining', compiled.program, { maxRows, weights, gradients });
  for (const [i, input] of runner.inputs.entries()) {
    const count = compiled.inputIds[i]?.count;
    for (let j = 0; j < input.length; j++) input[j] = count ? Math.floor(next() ** 2 * count) : 4 * next() - 2;
  }
  for (const [i, label] of runner.labels.entries()) {
    const classes = signature.labels[i].dtype === 'int32' ? signature.outputs[i].shape.at(-1) : 1;
    for (let j = 0; j < label.length; j++) label[j] = next() * classes;
  }
  for (let row = 0; row < maxRows; row++) {
    runner.rowWeights[row] = 0.2 + next();
    runner.positions[row] = 3 * row + 1;
  }
  return { compiled, signature, weights, gradients, runner };
}

/** The flat gradient with the sparse parts summed into it. */
export function denseGradients(signature, gradients: Float32Array, sparse) {
  const flat = gradients.slice();
  for (const [i, { offset, size, shape }] of signature.weights.filter(({ role }) => role === 'sparse').entries()) {
    const width = size / shape[0];
    flat.fill(0, offset, offset + size);
    expect(sparse[i].rows.length).toBe(sparse[i].ids.length * width);
    for (const [j, id] of sparse[i].ids.entries()) {
      for (let k = 0; k < width; k++) flat[offset + id * width + k] += sparse[i].rows[j * width + k];
    }
  }
  return flat;
}

function tensorsOf(slots, buffers, rows: number) {
  return slots.map(({ shape }, i) =>
    tf.tensor(Float32Array.from(buffers[i].subarray(0, rows * tf.util.sizeFromShape(shape))), [rows, ...shape]),
  );
}

function referenceLosses(model, request: CompileRequest, labels, outputs, rows: number) {
  const terms = (model.model ?? model).lossFunctions.map((lossOf, i) => {
    const loss = lossOf(labels[i], outputs[i]);
    const perRow = loss.rank === 0 ? loss.mul(tf.ones([rows])) : loss.reshape([rows, -1]).mean(1);
    return perRow.mul(request.lossWeights?.[i] ?? 1);
  });
  return tf.addN(terms);
}

/** Hands tfjs the engine's noise, which tests of its own cover. */
function withEngineNoise(draws, context, body) {
  let index = 0;
  const replace = ({ shape, dtype, ...distribution }) => {
    const values = new (dtype === 'int32' ? Int32Array : Float32Array)(tf.util.sizeFromShape(shape));
    fillDraw(
      { ...distribution, dtype, shape: draws?.[index].shape ?? [-1, ...shape.slice(1)] },
      index++,
      context,
      values,
    );
    return tf.tensor(values, shape, dtype);
  };
  return withDraws(replace, body);
}

export interface Comparison {
  rowCounts?: number[];
  /** Changes the seeded batch. */
  prepare?: (runner) => void;
  /** What plain tfjs computes, where that is not the request's own losses. */
  referenceLosses?: CompileRequest['losses'];
  /** The same function of the same weights from other layers, where tfjs's own gradient is wrong. */
  twin?: () => tf.LayersModel;
}

/** tfjs's own forward pass for training, but for frozen batch normalisations, which run as they do for inference. */
function trainAsKeras(model, inputs, frozenNames) {
  const frozen = model.layers.filter(
    ({ movingMean, trainable }) => movingMean && (!trainable || frozenNames?.has(movingMean.originalName)),
  );
  for (const layer of frozen) layer.call = (x) => layer.constructor.prototype.call.call(layer, x, {});
  const outputs = [model.apply(inputs, { training: true })].flat();
  for (const layer of frozen) delete layer.call;
  return outputs;
}

export async function expectSameAsTfjs(partial: Request, options: Comparison = {}) {
  const request = withDefaults(partial);
  const model = options.twin?.() ?? request.model;
  const rowCounts = options.rowCounts ?? [1, 2, 5];
  const maxRows = Math.max(...rowCounts);
  const compiled = await compile(request);
  const forwardProgram = (await compile({ ...request, mode: 'forward' })).program;
  const { signature, engine } = compiled.program;
  const runs = [];
  for (const target of (partial.targets ?? targets).slice(0, engine === 'tfjs' ? 1 : undefined)) {
    const seeded = await seededOn(target, compiled, maxRows);
    options.prepare?.(seeded.runner);
    const forwardWeights = new Float32Array(seeded.weights.length);
    writeWeights(model, signature, seeded.weights);
    readWeights(model, forwardProgram.signature, forwardWeights);
    const forward = await openOn(target, 'openForward', forwardProgram, { maxRows, weights: forwardWeights });
    for (const kind of ['inputs', 'labels']) {
      for (const [i, data] of seeded.runner[kind].entries()) forward[kind][i].set(data);
    }
    runs.push({ ...seeded, forward, on: `on ${target.name}` });
  }
  const [{ runner, weights }] = runs;
  model.compile({ optimizer: 'sgd', loss: [...(options.referenceLosses ?? request.losses)] });
  const variables = weightsOf(model).map((weight) => weight.read());

  for (const rows of rowCounts) {
    const step = { rows, penaltyScale: 0.7, seed: 3, step: rows };
    const outcomes = [];
    for (const { runner, gradients, forward, on } of runs) {
      // What one run leaves in memory must not change the next, and ONNX Runtime lays its memory out anew.
      const repeats = [];
      let result;
      for (let run = 0; run < (engine === 'compiled' ? 3 : 1); run++) {
        result = await runner.step(step);
        repeats.push(denseGradients(signature, gradients, result.sparse));
      }
      expect(repeats[0], on).toEqual(repeats.at(-1));
      outcomes.push({ result, flat: repeats.at(-1), inference: await forward.run(rows), where: `${rows} rows ${on}` });
    }
    writeWeights(model, signature, weights);
    tf.tidy(() => {
      const inputs = tensorsOf(signature.inputs, runner.inputs, rows);
      const labels = tensorsOf(signature.labels, runner.labels, rows);
      resetDropoutMasks(model);
      const predictions = [model.predictOnBatch(inputs)].flat();
      const losses = referenceLosses(model, request, labels, predictions, rows).dataSync();
      for (const { inference, where } of outcomes) {
        for (const [i, output] of predictions.entries()) {
          expectClose(inference.outputs[i], output.dataSync(), `prediction ${i} of ${where}`);
        }
        expectClose(inference.losses, losses, `losses of ${where}`);
      }

      resetDropoutMasks(model);
      const objective = () => {
        const outputs = trainAsKeras(model, inputs, request.frozen);
        for (const { result, where } of outcomes) {
          for (const [i, output] of outputs.entries()) {
            expectClose(result.outputs[i], output.dataSync(), `training output ${i} of ${where}`);
          }
        }
        const loss = referenceLosses(model, request, labels, outputs, rows).mul(runner.rowWeights.slice(0, rows)).sum();
        return model.calculateLosses().reduce((total, penalty) => total.add(penalty.mul(step.penaltyScale)), loss);
      };
      const trainable = model.trainableWeights.filter((weight) => !request.frozen?.has(weight.originalName));
      const { value, grads } = withEngineNoise(compiled.program.draws, { ...step, positions: runner.positions }, () =>
        tf.variableGrads(
          objective,
          trainable.map((weight) => weight.read()),
        ),
      );
      // A gradient that cancels to zero, as that of a bias before a normalisation, is left with the others' rounding.
      const scale = Math.max(0.01, ...Object.values(grads).map((gradient) => gradient.abs().max().dataSync()[0] / 20));
      for (const { result, flat, where } of outcomes) {
        expectClose([result.objective], value.dataSync(), `objective of ${where}`);
        for (const [i, { name, role, offset, size }] of signature.weights.entries()) {
          const gradient = grads[variables[i].name];
          expect(role === 'dense' || role === 'sparse', `whether ${name} is trained`).toBe(gradient !== undefined);
          const actual = role === 'frozen' ? weights : flat;
          expectClose(
            actual.subarray(offset, offset + size),
            (gradient ?? variables[i]).dataSync(),
            `${name} at ${where}`,
            scale,
          );
        }
      }
    });
  }

  const constrained = weightsOf(model).filter((weight) => weight.constraint && model.trainableWeights.includes(weight));
  for (const { runner, forward, weights, on } of runs) {
    expect(runner.constrain !== undefined).toBe(constrained.length > 0);
    if (runner.constrain) {
      writeWeights(model, signature, weights);
      for (const weight of constrained) tf.tidy(() => weight.read().assign(weight.constraint.apply(weight.read())));
      const expected = new Float32Array(weights.length);
      readWeights(model, signature, expected);
      expect(expected).not.toEqual(weights);
      await runner.constrain();
      expectClose(weights, expected, `constrained weights ${on}`);
    }
    await Promise.all([runner.dispose(), forward.dispose()]);
  }
  return compiled;
}

/** Runs the forward pass on every target, for a model that has no gradient to compare. */
export async function expectSameOutputs(model: tf.LayersModel, rowCounts = [1, 4]) {
  const { program } = await compile({ model, mode: 'forward', engine: 'compiled' });
  const { signature } = program;
  const weights = new Float32Array(signature.weights.reduce((total, slot) => total + slot.size, 0));
  readWeights(model, signature, weights);
  for (const target of targets) {
    const next = uniform(777);
    const forward = await openOn(target, 'openForward', program, { maxRows: Math.max(...rowCounts), weights });
    for (const input of forward.inputs) input.set(input.map(() => 3 * next()));
    for (const rows of rowCounts) {
      const { outputs } = await forward.run(rows);
      for (const [i, expected] of [model.predict(tensorsOf(signature.inputs, forward.inputs, rows))].flat().entries()) {
        expectClose(outputs[i], expected.dataSync(), `output ${i} of ${rows} rows on ${target.name}`);
      }
    }
    await forward.dispose();
  }
}

/** Exports the model, and runs the file in plain ONNX Runtime, with its default optimisations. */
export async function expectSamePredictions(model: tf.LayersModel, rowCounts = [1, 4]) {
  const session = await ort.InferenceSession.create(await exportOnnx(model), { intraOpNumThreads: 1 });
  expect(session.inputNames).toEqual(model.inputNames);
  const next = uniform(777);
  for (const rows of rowCounts) {
    const inputs = model.inputs.map(({ shape, dtype }) => {
      const dims = [rows, ...shape.slice(1)];
      return tf.tensor(
        Array.from({ length: tf.util.sizeFromShape(dims) }, () => 3 * next()),
        dims,
        dtype,
      );
    });
    const feeds = inputs.map((x, i) => [model.inputNames[i], new ort.Tensor(x.dtype, x.dataSync(), x.shape)]);
    const results = await session.run(Object.fromEntries(feeds));
    for (const [i, expected] of [model.predict(inputs)].flat().entries()) {
      const actual = results[session.outputNames[i]];
      expect(actual.dims).toEqual(expected.shape);
      expectClose(actual.data, expected.dataSync(), `exported output ${i} of ${rows} rows`);
    }
  }
  await session.release();
}
