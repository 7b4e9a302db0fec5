import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { withBodies } from '../../src/plan/loops.ts';
import { chain, dense } from './models.ts';
import { expectSameAsTfjs, expectSamePredictions, withDefaults } from './oracle.ts';

const { layers } = tf;

const programOf = async (model) => (await compile(withDefaults({ model }))).program;
const loopsIn = ({ plan }) => plan.nodes.filter(({ op }) => op === 'Scan').map(({ attributes }) => attributes.body);
const count = (nodes, wanted) => nodes.filter(({ op }) => op === wanted).length;
const lstm = (options = {}) => layers.lstm({ units: 3, ...options });

/** `step` gets the input, the states and the cell, and gives the output and the next states. */
function custom(step, options = {}, stateSize = [3]) {
  class Cell extends layers.RNNCell {
    static className = 'Cell';
    stateSize = stateSize;
    build() {
      [this.w, this.u] = ['w', 'u'].map((name) => this.addWeight(name, [3, 3], 'float32', tf.initializers.ones()));
      this.built = true;
    }
    call([x, ...states]) {
      return step(x, states, this);
    }
  }
  return chain([4, 2], dense(3), layers.rnn({ cell: new Cell({}), ...options }));
}
const elman = (x, h, { w, u }) => tf.tanh(tf.add(tf.matMul(x, w.read()), tf.matMul(h, u.read())));
const twice = (h) => [h, h];

test('the plan of 500 steps has as many nodes as that of 5, and a hundred times the work', async () => {
  const [short, long] = await Promise.all([5, 500].map((steps) => programOf(chain([steps, 2], dense(2), lstm()))));
  expect(withBodies(long.plan.nodes)).toHaveLength(withBodies(short.plan.nodes).length);
  expect(long.work.floats / short.work.floats).toBeGreaterThan(90);
});

test.each(['sigmoid', 'hardSigmoid'])('the loops of an LSTM with %s gates hold one product each', async (gates) => {
  const [forward, backward] = loopsIn(await programOf(chain([5, 2], dense(2), lstm({ recurrentActivation: gates }))));
  for (const { nodes } of [forward, backward])
    expect([count(nodes, 'Gemm'), count(nodes, 'ReduceSum')]).toEqual([1, 0]);
  expect(forward.nodes.find(({ op }) => op === 'Gemm').inputs[2]).toBe(forward.slices[0]);
  // The four gates, the cell's state, its tanh and the output.
  expect(forward.stacked).toHaveLength(7);
  expect([backward.slices.length, backward.stacked.length]).toEqual([6, 1]);
});

test('a frozen layer at the front stacks nothing and has no backward loop', async () => {
  const loops = loopsIn(await programOf(chain([5, 2], lstm({ trainable: false }), dense(2))));
  expect(loops.map(({ stacked }) => stacked)).toEqual([[]]);
});

test('a bidirectional layer turns no sequence round', async () => {
  const { plan } = await programOf(chain([5, 2], layers.bidirectional({ layer: lstm({ returnSequences: true }) })));
  expect([count(plan.nodes, 'Scan'), count(plan.nodes, 'Slice')]).toEqual([4, 0]);
});

function shared() {
  const [inputs, layer] = [[3, 3, 4].map((steps) => tf.input({ shape: [steps, 2] })), lstm()];
  return tf.model({ inputs, outputs: layers.add().apply(inputs.map((input) => layer.apply(input))) });
}

describe('as a loop, it matches tfjs:', () => {
  const projecting = (x, [h], cell) => [tf.matMul(elman(x, h, cell), cell.w.read()), elman(x, h, cell)];
  test.each(
    Object.entries({
      'a layer with three uses': shared,
      'layers on top of each other': () => chain([4, 2], lstm({ returnSequences: true, goBackwards: true }), lstm()),
      'a layer under timeDistributed': () => chain([3, 4, 2], layers.timeDistributed({ layer: lstm() })),
      'a custom cell': () => custom((x, [h], cell) => twice(elman(x, h, cell))),
      'an output that is no state': () => custom(projecting),
      'such an output, backwards': () => custom(projecting, { goBackwards: true }),
      'every such output': () => custom(projecting, { returnSequences: true }),
      'states that change places': () => custom((x, [a, b], cell) => [b, elman(x, b, cell), a], {}, [3, 3]),
      'a cell that ignores its input': () => custom((_, [h], cell) => twice(elman(tf.onesLike(h), h, cell))),
      'a cell that ignores its state': () =>
        custom((x, _, cell) => twice(elman(x, x, cell)), { returnSequences: true }),
      'weights that are scaled by the state': () =>
        custom((x, [h], { w, u }) => twice(tf.tanh(tf.matMul(x, tf.add(w.read(), tf.mul(u.read(), tf.mean(h))))))),
      'the state multiplied first': () => custom((x, [h], cell) => twice(elman(h, x, cell))),
    }),
  )('%s', async (_, make) => {
    const { program } = await expectSameAsTfjs({ model: make() }, { rowCounts: [3] });
    expect(loopsIn(program)).not.toEqual([]);
    await expectSamePredictions(make(), [2]);
  });
});

test('a cell that counts its steps in JavaScript is unrolled', async () => {
  let calls = 0;
  const model = custom((x, [h], cell) => twice(tf.mul(elman(x, h, cell), 1 + (calls++ % 2))));
  const { program } = await expectSameAsTfjs({ model }, { rowCounts: [3] });
  expect(loopsIn(program)).toEqual([]);
});

test('a cell that draws at every step is unrolled, and its neighbour is not', async () => {
  const noisy = custom((x, [h], cell) => twice(tf.dropout(elman(x, h, cell), 0.3)), { returnSequences: true });
  const program = await programOf(chain([4, 2], noisy, lstm()));
  expect([program.draws.length, loopsIn(program).length]).toEqual([4, 2]);
});

describe('what follows a loop', () => {
  const sequence = () => layers.lstm({ units: 8, returnSequences: true });

  test('a transposed convolution goes through its steps', async () => {
    const spreading = layers.conv2dTranspose({ filters: 2, kernelSize: 3, strides: 2, padding: 'same' });
    await expectSameAsTfjs({ model: chain([6, 3], sequence(), layers.reshape({ targetShape: [6, 4, 2] }), spreading) });
  });

  test('a strided convolution gets its gradient from them', async () => {
    const convolutions = [{ activation: 'relu' }, { strides: 2 }].map((options) =>
      layers.conv2d({ filters: 2, kernelSize: 3, ...options }),
    );
    await expectSameAsTfjs({
      model: chain([13, 9, 1], ...convolutions, layers.reshape({ targetShape: [5, 6] }), lstm()),
    });
  });

  test('a convolution sees the final state, not the one that the last turn padded', async () => {
    const window = { kernelSize: 3, padding: 'same' };
    const model = chain(
      [4, 5, 5, 1],
      layers.convLstm2d({ filters: 2, ...window }),
      layers.conv2d({ filters: 1, ...window }),
    );
    await expectSameAsTfjs({ model }, { rowCounts: [2] });
  });
});
