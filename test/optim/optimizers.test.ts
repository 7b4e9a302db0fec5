import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Adadelta, Adam, Adamax, AdamW, Ftrl, LAMB, LARS, SGD } from '../../src/optim/optimizers/all.ts';
import { resolveOptimizer } from '../../src/optim/resolve.ts';
import { CosineDecay, Plateau, SequentialSchedule, StepDecay, Warmup } from '../../src/optim/schedules/all.ts';
import pytorch from '../fixtures/optim/pytorch.json' with { type: 'json' };
import { gradientAt, initialWeights, largestGap, train, WEIGHTS } from './problem.ts';
import { OPTIMIZERS } from './pytorch-cases.ts';

async function expectWholeAndSliced(optimizer, expected, options = {}) {
  expect(largestGap(expected, initialWeights())).toBeGreaterThan(0.01);
  expect(largestGap(await train(optimizer, options), expected)).toBeLessThan(5e-6);
  expect(largestGap(await train(optimizer, { ...options, cuts: [17, 44] }), expected)).toBeLessThan(5e-6);
}

describe('100 steps, whole and in three slices, match PyTorch', () => {
  test.each(Object.keys(OPTIMIZERS))('%s', (name) => expectWholeAndSliced(OPTIMIZERS[name], pytorch.weights[name]));

  test('clamped and then scaled to a norm', () =>
    expectWholeAndSliced(new SGD({ learningRate: 0.05, momentum: 0.5 }), pytorch.weights.clipped, {
      clipValue: [-1.5, 2],
      clipNorm: 7,
    }));
});

describe('100 steps, whole and in three slices, match the formula in float64', () => {
  /** `rule(w, g, a, b, t)` gives a weight's new values, and may change its state arrays `a` and `b`. */
  const byFormula = (rule) =>
    WEIGHTS.flatMap(({ start, end }) => {
      let w = initialWeights().slice(start, end);
      const [a, b] = [w.map(() => 0), w.map(() => 0)];
      for (let step = 0; step < 100; step++) {
        const g = w.map((value, index) => gradientAt(value, start + index, step));
        w = rule(w, g, a, b, step + 1);
      }
      return w;
    });

  test.each([-0.5, -0.3, 0, -1])('Ftrl with power %d', (power) => {
    const expected = byFormula((w, g, squares, z) =>
      w.map((value, i) => {
        const shrunk = g[i] + 2 * 0.05 * value;
        const before = (0.1 + squares[i]) ** -power;
        squares[i] += shrunk ** 2;
        const after = (0.1 + squares[i]) ** -power;
        z[i] += shrunk - ((after - before) * value) / 0.2;
        return Math.abs(z[i]) > 0.5 ? (Math.sign(z[i]) * 0.5 - z[i]) / (after / 0.2 + 2 * 0.3) : 0;
      }),
    );
    const options = { learningRate: 0.2, learningRatePower: power, l1: 0.5, l2: 0.3, l2Shrinkage: 0.05 };
    return expectWholeAndSliced(new Ftrl(options), expected);
  });

  test('LARS', () => {
    const expected = byFormula((w, g, velocity) => {
      const ratio = Math.hypot(...w) / (Math.hypot(...g) + 0.1 * Math.hypot(...w));
      return w.map((value, i) => {
        velocity[i] = 0.5 * velocity[i] + 0.02 * 0.7 * ratio * (g[i] + 0.1 * value);
        return value - velocity[i];
      });
    });
    return expectWholeAndSliced(new LARS({ learningRate: 0.02, trust: 0.7, weightDecay: 0.1 }), expected);
  });

  const adamDirection = (w, g, m, v, t) =>
    w.map((value, i) => {
      m[i] = 0.9 * m[i] + 0.1 * g[i];
      v[i] = 0.999 * v[i] + 0.001 * g[i] ** 2;
      return m[i] / (1 - 0.9 ** t) / (Math.sqrt(v[i] / (1 - 0.999 ** t)) + 1e-6) + 0.01 * value;
    });

  test('LAMB', () => {
    const expected = byFormula((w, ...rest) => {
      const change = adamDirection(w, ...rest);
      return w.map((value, i) => value - (0.01 * change[i] * Math.hypot(...w)) / Math.hypot(...change));
    });
    return expectWholeAndSliced(new LAMB({ learningRate: 0.01 }), expected);
  });

  test('AdamW without bias correction', () => {
    const expected = byFormula((w, g, m, v) => adamDirection(w, g, m, v, Infinity).map((d, i) => w[i] - 0.001 * d));
    return expectWholeAndSliced(new AdamW({ biasCorrection: false, epsilon: 1e-6 }), expected);
  });
});

describe('a tfjs optimizer or its name trains as it does in tfjs', () => {
  function compiled(name) {
    const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1] })] });
    model.compile({ optimizer: name, loss: 'meanSquaredError' });
    return model.optimizer;
  }

  test.each([
    ...['sgd', 'adam', 'adagrad', 'adamax', 'RMSProp'].map((name) => [name, () => name]),
    ['momentum', () => tf.train.momentum(0.02, 0.9, true)],
    ['tuned Adam', () => tf.train.adam(0.01, 0.8, 0.9, 1e-2)],
    ['Adamax with decay', () => tf.train.adamax(0.02, 0.9, 0.99, undefined, 0.1)],
    ['RMSProp with momentum', () => tf.train.rmsprop(0.01, 0.8, 0.5, 1e-2)],
    ['centred RMSProp', () => tf.train.rmsprop(0.01, 0.9, 0, 1e-12, true)],
  ])('%s', async (_, make) => {
    const given = make();
    const reference = typeof given === 'string' ? compiled(given) : given;
    const w = tf.variable(tf.tensor1d(initialWeights()));
    for (let step = 0; step < 100; step++) {
      const gradient = (w.dataSync() as Float32Array).map((value, index) => gradientAt(value, index, step));
      tf.tidy(() => reference.applyGradients({ [w.name]: tf.tensor1d(gradient) }));
    }
    await expectWholeAndSliced(resolveOptimizer(given), [...w.dataSync()]);
  });
});

// tfjs divides by the mean square from before the step, so its first step is the raw gradient; here that ends in NaN.
test("tfjs's Adadelta lends its settings to the published rule", () => {
  expect(resolveOptimizer(tf.train.adadelta(0.5, 0.8, 1e-4)).spec).toEqual(
    new Adadelta({ learningRate: 0.5, rho: 0.8, epsilon: 1e-4 }).spec,
  );
  expect(resolveOptimizer('adadelta').spec).toEqual(new Adadelta({ rho: 0.95, epsilon: 1e-7 }).spec);
});

test('no bit of the result depends on where slices are cut, or on measuring the norm', async () => {
  for (const optimizer of [new Adam({ weightDecay: 0.1 }), new Ftrl({ learningRatePower: -0.3, l1: 0.1 })]) {
    const whole = await train(optimizer, { steps: 17 });
    const property = fc.asyncProperty(fc.array(fc.nat(47), { maxLength: 3 }), async (cuts) => {
      expect(await train(optimizer, { steps: 17, measureNorm: true, cuts: cuts.sort((a, b) => a - b) })).toEqual(whole);
    });
    await fc.assert(property, { seed: 1, numRuns: 15 });
  }
});

describe('groups', () => {
  const schedule = new StepDecay({ every: 40 });
  const plain = (options) => train(new AdamW({ learningRate: 0.02, weightDecay: 0.3, schedule, ...options }));

  test('give weights a rate and a decay of their own, under the same schedule', async () => {
    const grouped = await plain({ groups: [{ match: 'bias', learningRate: 0.005, weightDecay: 0 }] });
    expect(grouped.slice(0, 42)).toEqual((await plain({})).slice(0, 42));
    expect(grouped.slice(42)).toEqual((await plain({ learningRate: 0.005, weightDecay: 0 })).slice(42));
  });

  test('freeze weights, and a later group wins', async () => {
    const groups = [
      { match: /^dense/, frozen: true },
      { match: ['dense/bias'], frozen: false },
    ];
    const trained = await plain({ groups });
    expect(trained.slice(0, 42)).toEqual(initialWeights().slice(0, 42).map(Math.fround));
    expect(trained.slice(42)).toEqual((await plain({})).slice(42));
  });

  test('match whole parts of a name, whatever number tfjs has added', () => {
    const names = ['head/kernel_3', 'head/bias', 'header/kernel', 'lstm/recurrent_kernel', 'head_1/kernel'];
    const frozen = (match) => [...new SGD({ groups: [{ match, frozen: true }] }).frozen(names)];
    expect(frozen('head')).toEqual(['head/kernel_3', 'head/bias']);
    expect(frozen('kernel')).toEqual(['head/kernel_3', 'header/kernel', 'head_1/kernel']);
    expect(frozen(/KERNEL$/gi)).toEqual(['header/kernel', 'lstm/recurrent_kernel', 'head_1/kernel']);
    expect(() => frozen(['head', 'biass'])).toThrow(/"biass" matches no weight. Did you mean "bias"\?.*head\/bias/);
  });
});

test('settings survive JSON', () => {
  const optimizer = new LAMB({
    lazy: true,
    referenceBatchSize: 256,
    groups: [{ match: [/norm/i, 'bias'], weightDecay: 0 }],
    schedule: new SequentialSchedule([new Warmup({ length: 5 }), new CosineDecay({ length: 9 }), new Plateau()]),
  });
  const restored = resolveOptimizer(JSON.parse(JSON.stringify(optimizer)));
  expect(restored).toBeInstanceOf(LAMB);
  expect(restored.spec).toEqual(optimizer.spec);
});

test.each([
  [() => new Adam({ learningrate: 1 }), /Did you mean "learningRate"/],
  [() => new Adam(0.01), /new Adam\(\{ learningRate: 0.01 \}\)/],
  [() => new Adam({ beta1: 1 }), /"beta1" must be a number, at least 0 and below 1/],
  [() => new Adam({ learningRate: NaN }), /"learningRate" must be a number/],
  [() => new Adamax({ epsilon: 0 }), /"epsilon" must be a number, at least 1e-30/],
  [() => new Adam({ schedule: (step) => step }), /"schedule".*such as new CosineDecay/],
  [() => new Adam({ groups: [{ match: 'a', freeze: true }] }), /unknown option "groups\[0\].freeze"/],
  [() => new SGD({ nesterov: true }), /needs a momentum/],
  [() => new SGD({ learningRate: 0, groups: [{ match: 'a', learningRate: 1 }] }), /frozen: true/],
  [() => resolveOptimizer('adamm'), /Did you mean "adam"/],
  [() => resolveOptimizer('constructor'), /Unknown optimizer/],
  [() => resolveOptimizer(Adam), /such as new Adam\(\)/],
  [() => resolveOptimizer({ getClassName: () => 'Lion', getConfig: () => ({}) }), /"Lion" cannot run/],
  [() => resolveOptimizer({ name: 'adam', schedule: { name: 'cyclic' } }), /"cyclic" is unknown.*Upgrade/],
])('a bad setting is refused: %s', (make, message) => expect(make).toThrow(message));
