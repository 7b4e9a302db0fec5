/** Rows and a model whose predictions `sklearn_choosing.py` computes too. */
import * as tf from '@tensorflow/tfjs';
import { Estimator } from 'shardfit';
import { uniformSource } from '../../../shards/core/random.ts';

export const WEIGHTS = { a: 3, b: -1, c: 0 };
export const FIXED_COLUMNS = { featureCols: Object.keys(WEIGHTS), labelCols: ['y'] };

export function fixedRows() {
  let draws = 0;
  const random = () => uniformSource(3)(draws++);
  return Array.from({ length: 103 }, (_, id) => {
    // Sixteenths, so that the sums are exact and some predictions tie.
    const [a, b, c] = [0, 0, 0].map(() => Math.round(32 * random() - 16) / 16);
    const y = Number(3 * a - b + 5 * (random() - 0.5) > 1);
    const kind = ['red', 'green', 'blue'][Math.floor(3 * random() ** 2)];
    return { id, a, b, c, y, kind, shop: Math.floor(14 * random() ** 2), time: (id * 37) % 103 };
  });
}

/** With one output or two, as probabilities or logits, it gives the same odds. */
export function fixedModel({ units = 1, fromLogits = false } = {}) {
  const activation = fromLogits ? 'linear' : units === 1 ? 'sigmoid' : 'softmax';
  const model = tf.sequential({ layers: [tf.layers.dense({ inputShape: [3], units, activation, useBias: false })] });
  model.setWeights([tf.tensor2d(Object.values(WEIGHTS).map((weight) => (units === 1 ? [weight] : [0, weight])))]);
  return model;
}

export function fixedEstimator({ units = 1, fromLogits = false, ...options } = {}) {
  const loss = units === 1 ? 'binaryCrossentropy' : 'sparseCategoricalCrossentropy';
  return Estimator.fromModel({ model: fixedModel({ units, fromLogits }), loss, fromLogits, seed: 1, ...options });
}

/** Knows its columns, from a fit that leaves the weights as they are. */
export async function namedFixedEstimator(data, options = {}) {
  const estimator = fixedEstimator(options);
  const weights = estimator
    .getModel()
    .getWeights()
    .map((weight) => weight.clone());
  await estimator.fit(data, { ...FIXED_COLUMNS, verbose: false });
  estimator.getModel().setWeights(weights);
  return estimator;
}
