import * as tf from '@tensorflow/tfjs';
import { Estimator, Ftrl, LAMB, LARS, SGD } from 'shardfit';
import { describe, expect, test } from 'vitest';
import pytorch from '../fixtures/optim/pytorch.json' with { type: 'json' };
import { gradientAt, initialWeights, train, WEIGHTS } from '../optim/problem.ts';
import { OPTIMIZERS, SCHEDULES } from '../optim/pytorch-cases.ts';
import { largestGap, useClusters, weightsOf, withSizes } from './support.ts';

const clusterOf = useClusters();

/** The loss whose gradient is `gradientAt`, for the step number that is its input. */
class MovingTarget extends tf.layers.Layer {
  static className = 'MovingTarget';

  computeOutputShape(shape) {
    return shape;
  }

  build() {
    for (const { name, shape, start, end } of WEIGHTS) {
      this.addWeight(name, shape, 'float32', tf.initializers.zeros()).write(
        tf.tensor(initialWeights().slice(start, end), shape),
      );
    }
  }

  call([step]) {
    const values = tf.concat(this.weights.map((weight) => weight.read().flatten()));
    const indices = tf.range(0, values.size);
    return values
      .sub(indices.add(step.mul(0.3)).sin())
      .square()
      .mul(indices.mod(3).add(1).div(2))
      .sum(1, true);
  }
}

// A model this small is sliced from four executors on.
describe.each([1, 3, 4])('100 steps of a fit on %i executors', (executors) => {
  let data;
  async function fitted(optimizer) {
    const steps = Array.from({ length: 400 }, (_, row) => ({ step: row % 100, y: 0 }));
    data ??= await withSizes(await clusterOf(executors), steps, [100, 100, 100, 100]);
    const model = tf.sequential({ layers: [new MovingTarget({ inputShape: [1] })] });
    const estimator = Estimator.fromModel({
      model,
      loss: (_, outputs) => outputs.sum(1),
      optimizer,
      engine: 'compiled',
    });
    await estimator.fit(data, {
      featureCols: ['step'],
      labelCols: ['y'],
      batchSize: 4,
      shuffle: false,
      verbose: false,
    });
    return weightsOf(model);
  }

  test.each(Object.keys(OPTIMIZERS))('%s matches PyTorch', async (name) => {
    expect(largestGap(await fitted(OPTIMIZERS[name]), pytorch.weights[name])).toBeLessThan(2e-5);
  });

  test.each([Ftrl, LARS, LAMB])('%o matches the kernel that is checked against its formula', async (Optimizer) => {
    const optimizer = new Optimizer({ learningRate: 0.02 });
    expect(largestGap(await fitted(optimizer), await train(optimizer))).toBeLessThan(2e-5);
  });

  test.each(Object.keys(SCHEDULES))("the %s schedule steps at PyTorch's rates", async (name) => {
    const expected = initialWeights().map((start, index) =>
      pytorch.rates[name].reduce((value, rate, step) => value - rate * gradientAt(value, index, step), start),
    );
    const optimizer = new SGD({ learningRate: 0.1, schedule: SCHEDULES[name]('iteration') });
    expect(largestGap(await fitted(optimizer), expected)).toBeLessThan(2e-5);
  });
});
