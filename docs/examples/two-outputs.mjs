// One network gives a diamond's price and whether its cut is ideal, with a loss and a weight for each.
// The data is ggplot2's, through @observablehq/sample-datasets.
import * as tf from '@tensorflow/tfjs';
import { Accuracy, Estimator, R2, readCsv, StandardScaler } from 'shardfit';

const [path = 'diamonds.csv'] = process.argv.slice(2);
const featureCols = ['carat', 'depth', 'table', 'x', 'y', 'z'];

let data = await readCsv(path);
data = await data.withColumn('logPrice', (row) => Math.log(row.price / 1000));
data = await data.withColumn('isIdeal', (row) => Number(row.cut === 'Ideal'));
const [train, test] = await data.randomSplit([0.8, 0.2], { seed: 1 });
const scaler = await StandardScaler.fit(train, { cols: featureCols });

const input = tf.input({ shape: [featureCols.length] });
const hidden = tf.layers.dense({ units: 64, activation: 'tanh' }).apply(input);
const price = tf.layers.dense({ name: 'price', units: 1 }).apply(hidden);
const ideal = tf.layers.dense({ name: 'ideal', units: 1, activation: 'sigmoid' }).apply(hidden);

const estimator = Estimator.fromModel({
  model: tf.model({ inputs: input, outputs: [price, ideal] }),
  loss: { price: 'meanSquaredError', ideal: 'binaryCrossentropy' },
  lossWeights: { price: 0.5, ideal: 1 },
  metrics: [new R2({ output: 'price' }), new Accuracy({ output: 'ideal' })],
  seed: 1,
});
const labelCols = [['logPrice'], ['isIdeal']];
await estimator.fit(await scaler.transform(train), { featureCols, labelCols, batchSize: 64, epochs: 4 });
console.log(JSON.stringify(await estimator.evaluate(await scaler.transform(test))));
