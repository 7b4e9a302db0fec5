import * as tf from '@tensorflow/tfjs';
import { Estimator, readCsv, TabularEncoder, XShards } from '../../../src/index.ts';
import { contentOf, useFiles } from './files.ts';

tf.env().set('PROD', true);

/** A cluster for the calling file, and models whose prediction changes with each of their features. */
export function useModels() {
  const files = useFiles({ executors: 1 });
  const quiet = { ...files.shared, onWarning() {} };
  const csv = (content, options = {}) => readCsv(files.file(content), { ...quiet, ...files.shared, ...options });
  const from = (rows) => XShards.from(rows, { ...files.shared, partitions: 1 });
  const modelOf = async (data, options = {}) => {
    const encoder = await TabularEncoder.fit(await data, {
      labelCol: 'y',
      task: 'regression',
      onWarning() {},
      ...options,
    });
    return estimatorFor(encoder);
  };
  return { ...files, csv, from, modelOf };
}

export function linearModel(width) {
  const weights = [tf.tensor2d(Array.from({ length: width }, (_, slot) => [Math.sqrt(slot + 2)])), tf.zeros([1])];
  return tf.sequential({ layers: [tf.layers.dense({ inputShape: [width], units: 1, weights })] });
}

export function estimatorFor(encoder) {
  const model = linearModel(encoder.featureCount);
  return Estimator.fromModel({ model, encoder, loss: 'meanSquaredError', onWarning() {} });
}

export async function predictions(estimator, data) {
  return (await contentOf(await estimator.predict(await data))).columns.prediction;
}
