/** The passes that only an exported graph gets. tfjs is the oracle. */
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { inferenceGraph } from '../../../src/compiler/export.ts';
import { buildEnsemble } from '../../../src/model/tabular-ensemble.ts';
import { expectSamePredictions } from '../../compiler/oracle.ts';
import { randomised, through } from '../../estimator/encoded-models.ts';

const { layers } = tf;
const upTo = (max: number) => fc.integer({ min: 1, max });

test('depthwise filters side by side export alike, whether or not they cover the image', async () => {
  const filter = fc.record({
    depthMultiplier: upTo(2),
    padding: fc.constantFrom('valid', 'valid', 'same'),
    strides: upTo(3),
    useBias: fc.boolean(),
    activation: fc.constantFrom('linear', 'relu', 'tanh'),
  });
  const image = fc.tuple(upTo(2), upTo(3), upTo(3));
  const property = fc.asyncProperty(image, fc.array(filter, { minLength: 1, maxLength: 3 }), async (shape, filters) => {
    const inputs = tf.input({ shape });
    const outputs = filters.map((options) =>
      through(inputs, layers.depthwiseConv2d({ ...options, kernelSize: shape.slice(0, 2) }), layers.flatten()),
    );
    await expectSamePredictions(randomised(tf.model({ inputs, outputs })));
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test('the default model exports without convolutions or copies, and with one product for the bins of all folds', async () => {
  const inputs = [
    { name: 'features', shape: [5], dtype: 'float32' },
    { name: 'bins', shape: [3], dtype: 'float32', binCount: 4 },
  ];
  const shape = { folds: 3, members: 2, units: [4], dropout: 0, inputDropout: 0 };
  const model = randomised(buildEnsemble({ inputs, classes: 3 }, shape, () => 0));
  await expectSamePredictions(model);
  const operators = inferenceGraph(model).nodes.map(({ op }) => op);
  expect(operators.filter((op) => ['onnx.Conv', 'Transpose', 'Expand'].includes(op))).toEqual([]);
  expect(operators.filter((op) => op === 'MatMul')).toHaveLength(1 + shape.folds);
});
