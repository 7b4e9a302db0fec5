import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { weightsOf } from '../../src/model/layers.ts';
import { buildEnsemble, ensembleShapeOf } from '../../src/model/tabular-ensemble.ts';
import { denseGradients, expectClose, expectSameAsTfjs, uniform } from './oracle.ts';
import { openOn, targets } from './targets.ts';
import { readWeights } from './weights.ts';

const SHAPE = { folds: 3, members: 2, units: [5], dropout: 0, inputDropout: 0 };
const INPUTS = [
  { name: 'features', shape: [3], dtype: 'float32' },
  { name: 'bins', shape: [2], dtype: 'float32', binCount: 4 },
];
const LOSSES = { 0: 'meanSquaredError', 2: 'binaryCrossentropy', 3: 'sparseCategoricalCrossentropy' };

function ensembleOf(classes: number, inputs = INPUTS) {
  const target = classes === 0 ? { mean: 1, deviation: 2 } : undefined;
  return buildEnsemble({ inputs, classes, target }, SHAPE, uniform(7));
}

test('the default model compiles to the values and gradients of eager tfjs', async () => {
  const ids = [1, 6].map((length) => ({ name: 'ids', shape: [length], dtype: 'int32', vocabularySize: 9 }));
  const model = ensembleOf(3, [...INPUTS, ...ids]);
  expect(ensembleShapeOf(model)).toMatchObject(SHAPE);
  await expectSameAsTfjs({ model, losses: [LOSSES[3]] }, { rowCounts: [5] });
});

/** One row and one member at a time, from the layer before the mean. */
function byHand(model, classes: number, inputs: number[][][], labels: number[], folds: number[]) {
  const members = tf.model({ inputs: model.inputs, outputs: model.outputs[0].inputs[0] });
  const answers = () => members.apply(inputs.map((rows) => tf.tensor2d(rows)));
  const lossOf = (answer: tf.Tensor, label: number) => {
    if (classes === 0) return answer.sub(label).square().sum();
    return (classes === 2 ? (label ? answer : tf.sub(1, answer)) : answer.slice(label, 1)).log().neg().sum();
  };
  const isHeldOut = (row: number, member: number) => Math.floor(member / SHAPE.members) === folds[row];
  const ofRows = (heldOut: boolean) =>
    tf
      .unstack(answers())
      .map((row, index) => tf.unstack(row).filter((_, member) => isHeldOut(index, member) === heldOut));
  const total = () =>
    tf.addN(ofRows(false).map((row, index) => tf.stack(row.map((answer) => lossOf(answer, labels[index]))).mean()));
  const outputs = ofRows(true).flatMap((row) => [...tf.stack(row).mean(0).dataSync()]);
  return {
    outputs,
    ...tf.variableGrads(
      total,
      model.trainableWeights.map((weight) => weight.read()),
    ),
  };
}

test.each([0, 2, 3])('with %i classes, a row trains the other folds and is scored by its own', async (classes) => {
  const model = ensembleOf(classes);
  const random = uniform(3);
  const folds = [2, 0, 1, 2];
  const inputs = INPUTS.map(({ shape: [width] }) => folds.map(() => Array.from({ length: width }, () => 3 * random())));
  const labels = folds.map((_, row) => row % (classes || 3));
  const expected = byHand(model, classes, inputs, labels, folds);
  for (const [engine, target] of [['tfjs', targets[0]], ...targets.map((target) => ['compiled', target])]) {
    const { program } = await compile({ model, mode: 'train', engine, losses: [LOSSES[classes]], folds: SHAPE.folds });
    const { signature } = program;
    const [weights, gradients] = [0, 1].map(() => new Float32Array(model.countParams()));
    readWeights(model, signature, weights);
    const runner = await openOn(target, 'openTraining', program, { maxRows: folds.length, weights, gradients });
    for (const [index, values] of [...inputs, folds].entries()) runner.inputs[index].set(values.flat());
    runner.labels[0].set(labels);
    runner.rowWeights.fill(1);
    const { objective, outputs, sparse } = await runner.step({ rows: folds.length, penaltyScale: 1, seed: 0, step: 0 });
    const what = `${engine} on ${target.name}`;
    expectClose([objective], expected.value.dataSync(), `loss, ${what}`);
    expectClose(outputs[0], expected.outputs, `outputs, ${what}`);
    const flat = denseGradients(signature, gradients, sparse);
    for (const [index, { offset, size, name }] of signature.weights.entries()) {
      const gradient = expected.grads[weightsOf(model)[index].read().name];
      if (gradient) expectClose(flat.subarray(offset, offset + size), gradient.dataSync(), `${name}, ${what}`);
    }
    await runner.dispose();
  }
});
