/** Passes and memory planning can go wrong only in certain neighbourhoods, which no list of single layers reaches. */

import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { test } from 'vitest';
import { dense } from './models.ts';
import { expectSameAsTfjs, expectSamePredictions } from './oracle.ts';

const { layers } = tf;
type Pick = <T>(...choices: T[]) => T;
type Block = (x: tf.SymbolicTensor, pick: Pick) => tf.SymbolicTensor;

const activation = (pick: Pick) => pick('linear', 'relu', 'tanh');
const branch: Block = (x, pick) => {
  const side = dense(x.shape.at(-1), { activation: activation(pick), trainable: pick(true, true, false) }).apply(x);
  return layers[pick('add', 'multiply', 'concatenate', 'average')]().apply(pick([x, side], [side, x], [side, side]));
};
const ANY_RANK: Block[] = [
  branch,
  (x, pick) => dense(pick(1, 2, 7), { activation: activation(pick), useBias: pick(true, false) }).apply(x),
  (x) => layers.dropout({ rate: 0.2 }).apply(x),
  (x, pick) => layers[pick('batchNormalization', 'layerNormalization')]({ epsilon: 0.5 }).apply(x),
  (x, pick) => layers.activation({ activation: activation(pick) }).apply(x),
];
const window = (x: tf.SymbolicTensor, pick: Pick) => {
  const size = Math.min(pick(1, 2, 3), ...x.shape.slice(1, -1));
  return { kernelSize: size, poolSize: size, strides: pick(1, 1, 2), padding: pick('same', 'valid') };
};
const filters = (pick: Pick) => ({
  filters: pick(1, 3, 7, 9),
  activation: activation(pick),
  useBias: pick(true, false),
});
const BY_RANK: Record<number, Block[]> = {
  2: [(x) => layers.repeatVector({ n: 2 }).apply(x)],
  3: [
    (x, pick) =>
      layers[pick('lstm', 'gru', 'simpleRNN')]({
        units: pick(1, 2),
        returnSequences: pick(true, false),
        goBackwards: pick(true, false),
      }).apply(x),
    (x, pick) => layers.conv1d({ ...window(x, pick), ...filters(pick) }).apply(x),
    (x) => layers.permute({ dims: [2, 1] }).apply(x),
    (x, pick) => layers[pick('flatten', 'globalAveragePooling1d')]({}).apply(x),
  ],
  4: [
    (x, pick) => layers.conv2d({ ...window(x, pick), ...filters(pick) }).apply(x),
    (x, pick) => layers.conv2d({ ...window(x, pick), ...filters(pick) }).apply(x),
    (x, pick) => layers.depthwiseConv2d({ ...window(x, pick), depthMultiplier: pick(1, 2) }).apply(x),
    (x, pick) => layers[pick('maxPooling2d', 'averagePooling2d')](window(x, pick)).apply(x),
    (x) => layers.zeroPadding2d({}).apply(x),
    (x, pick) => layers[pick('flatten', 'globalAveragePooling2d')]({}).apply(x),
  ],
};

function randomRequest(choices: number[]) {
  let used = 0;
  const pick: Pick = (...options) => options[choices[used++ % choices.length] % options.length];
  const inputs = [];
  const tower = () => {
    const input = tf.input({ shape: pick([1], [3], [3, 2], [5, 4, 1], [4, 7, 3]) });
    inputs.push(input);
    const isIds = input.shape.length === 2 && pick(true, false);
    let x = isIds ? layers.embedding({ inputDim: 6, outputDim: 2 }).apply(input) : input;
    for (let depth = pick(0, 2, 3, 4); depth > 0; depth--)
      x = pick(...pick(ANY_RANK, BY_RANK[x.shape.length]))(x, pick);
    return x.shape.length > 2 ? layers.flatten().apply(x) : x;
  };
  const trunk = pick(tower, () => layers.concatenate().apply([tower(), tower()]))();
  const [head, loss] = pick(
    ['softmax', 'sparseCategoricalCrossentropy'],
    ['softmax', 'categoricalCrossentropy'],
    ['sigmoid', 'binaryCrossentropy'],
    ['linear', 'meanSquaredError'],
  );
  // Small logits keep the probabilities clear of the bounds at which the losses clip them.
  const squashed = layers.rescaling({ scale: 1 / trunk.shape[1] }).apply(trunk);
  const outputs = dense(pick(2, 7), { activation: head }).apply(pick(trunk.shape[1] < 20 ? trunk : squashed, squashed));
  return { model: tf.model({ inputs, outputs }), losses: [loss] };
}

test('random models match tfjs in training, in evaluation and once exported', async () => {
  const choices = fc.noShrink(fc.noBias(fc.array(fc.nat(839), { minLength: 80, maxLength: 80 })));
  const matches = fc.asyncProperty(choices, async (picked) => {
    const request = randomRequest(picked);
    await expectSameAsTfjs(request, { rowCounts: [1, 3] });
    await expectSamePredictions(request.model, [2]);
  });
  await fc.assert(matches, { seed: 1, numRuns: 25 });
});
