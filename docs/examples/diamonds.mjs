// Predicts a diamond's cut from its other columns. The data is ggplot2's, through @observablehq/sample-datasets.
import * as tf from '@tensorflow/tfjs';
import { Accuracy, Adam, Cluster, Estimator, EveryEpoch, MaxEpoch, readCsv, TabularEncoder } from 'shardfit';

const [path = 'diamonds.csv'] = process.argv.slice(2);

const cluster = await Cluster.local({ executors: 2 });
const data = await readCsv(path, { cluster, partitions: 8 });
const [train, test] = await data.randomSplit([0.8, 0.2], { seed: 1 });
const encoder = await TabularEncoder.fit(train, { labelCol: 'cut' });

const model = tf.sequential({
  layers: [
    tf.layers.dense({ inputShape: [encoder.featureCount], units: 128, activation: 'relu' }),
    tf.layers.dense({ units: 64, activation: 'relu' }),
    tf.layers.dense({ units: encoder.classes.length, activation: 'softmax' }),
  ],
});

const estimator = Estimator.fromModel({
  model,
  encoder,
  loss: 'sparseCategoricalCrossentropy',
  optimizer: new Adam({ learningRate: 1e-3 }),
  metrics: [new Accuracy()],
  clipNorm: 5,
  modelDir: 'runs/diamonds',
  engine: 'compiled',
  seed: 1,
});
await estimator.fit(train, {
  batchSize: 128,
  endTrigger: new MaxEpoch(10),
  validationData: test,
  checkpointTrigger: new EveryEpoch(),
});
const { accuracy, rows } = await estimator.evaluate(test);
console.log(`accuracy ${accuracy.toFixed(4)} on ${rows} held-out rows`);
console.log(await (await estimator.predict(test)).select(['carat', 'cut', 'predictedLabel']));
await cluster.stop();
