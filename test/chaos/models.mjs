// Smooth activations and a large epsilon keep rounding from growing, so that 1e-5 tells it from a lost or repeated step.
import * as tf from '@tensorflow/tfjs';
import { Adam, TabularEncoder } from 'shardfit';
import { ITEMS, MEMBERS, USERS } from './workload.mjs';

const COLUMNS = { featureCols: [['user'], ['item'], ['a', 'b', 'c']], labelCols: ['y'] };

const adam = (options) => new Adam({ learningRate: 3e-3, epsilon: 1e-3, ...options });
const dense = (units, seed, options) =>
  tf.layers.dense({
    units,
    activation: 'tanh',
    kernelInitializer: tf.initializers.glorotUniform({ seed }),
    ...options,
  });
const ending = () => [tf.layers.dropout({ rate: 0.2 }), dense(3, 9, { activation: 'softmax' })];

/** One of its tables has fewer rows than there may be executors. */
function recommender(hidden, users = [USERS, 6]) {
  const inputs = [1, 1, 3].map((width) => tf.input({ shape: [width] }));
  const vectors = [users, [ITEMS, 6]].map(([inputDim, outputDim], at) => {
    const embeddingsInitializer = tf.initializers.randomUniform({ minval: -0.5, maxval: 0.5, seed: 5 + at });
    const table = tf.layers.embedding({ inputDim, outputDim, embeddingsInitializer });
    return tf.layers.flatten().apply(table.apply(inputs[at]));
  });
  const layers = [tf.layers.concatenate(), ...hidden, ...ending()];
  return tf.model({ inputs, outputs: layers.reduce((value, layer) => layer.apply(value), [...vectors, inputs[2]]) });
}

/** Each gives the estimator's options, and the columns for `fit`. */
export const MODELS = {
  tables: () => ({ model: recommender([dense(37, 1)]), optimizer: adam(), clipNorm: 0.3, columns: COLUMNS }),
  lazy: () => ({
    model: recommender([dense(21, 1), tf.layers.batchNormalization()]),
    optimizer: adam({ lazy: true }),
    metrics: ['accuracy'],
    columns: COLUMNS,
  }),
  // It has just too many dense weights for one hop.
  wide: () => ({
    model: recommender([dense(360, 1), dense(360, 2)]),
    optimizer: adam({ learningRate: 5e-4 }),
    clipNorm: 0.3,
    columns: COLUMNS,
  }),
  'large table': () => ({
    model: recommender([dense(16, 1)], [MEMBERS, 64]),
    optimizer: adam(),
    clipNorm: 0.3,
    columns: { ...COLUMNS, featureCols: COLUMNS.featureCols.with(0, ['member']) },
  }),
  async encoded(train) {
    const encoder = await TabularEncoder.fit(train, { labelCol: 'name', featureCols: ['a', 'b', 'c', 'item'] });
    const layers = [dense(32, 1, { inputShape: [encoder.featureCount] }), ...ending()];
    return { model: tf.sequential({ layers }), encoder, optimizer: adam(), metrics: ['accuracy'], clipNorm: 0.3 };
  },
};
