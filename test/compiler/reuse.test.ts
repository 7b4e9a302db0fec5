import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { residualNetwork, textClassifier } from '../backends/onnx/models.ts';
import { chain, dense, lenet, mlp, ncf } from './models.ts';
import { withDefaults } from './oracle.ts';

const { layers } = tf;
const compiled = (model, options = {}) => compile(withDefaults({ model, ...options }));
const twoWay = () => chain([3, 2], layers.bidirectional({ layer: layers.gru({ units: 2, dropout: 0.2 }) }));

test.each([mlp, ncf, lenet, residualNetwork, textClassifier, twoWay])(
  '%o is compiled once for each request',
  async (make) => {
    const model = make();
    const [training, forward] = [await compiled(model), await compiled(model, { mode: 'forward' })];
    model.setWeights(model.getWeights().map((weight) => tf.onesLike(weight)));
    expect(forward).not.toBe(training);
    expect(await compiled(model)).toBe(training);
    expect(await compiled(model, { mode: 'forward' })).toBe(forward);
  },
);

test.each(
  Object.entries({
    'a frozen layer': (model) => Object.assign(model.layers[0], { trainable: false }),
    'a frozen weight': (model) => Object.assign(model.weights[0], { trainable: false }),
    'another rate of dropout': (model) => Object.assign(model.layers[1], { rate: 0.5 }),
    'a stronger regulariser': (model) => Object.assign(model.layers[0].kernelRegularizer, { l2: 0.5 }),
    'a further layer': (model) => model.add(dense(3)),
  }),
)('%s gives a new plan', async (_, change) => {
  const model = mlp();
  const before = (await compiled(model)).describe();
  change(model);
  expect((await compiled(model)).describe()).not.toBe(before);
});

test('custom code is traced anew, even under the name of a built-in layer', async () => {
  class Flatten extends layers.Layer {
    static className = 'Flatten';
    call([x]) {
      return tf.mul(x, 2);
    }
  }
  const penalised = mlp();
  penalised.layers[0].addLoss(() => tf.scalar(1));
  const requests = [
    [chain([2], dense(2), new Flatten({}))],
    [penalised],
    [chain([3, 2], layers.gru({ units: 2, dropout: 0.2, dropoutFunc: (ones) => ones }))],
    [mlp(), { losses: [(labels, outputs) => tf.metrics.meanSquaredError(labels, outputs)] }],
  ];
  for (const request of requests) expect(await compiled(...request)).not.toBe(await compiled(...request));
});
