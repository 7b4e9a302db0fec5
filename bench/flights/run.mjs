/** Three million flights through a filter, a group, a join, encoding and a fit, with time and peak memory. */
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { Accuracy, Adam, AUC, Cluster, Estimator, readParquet, TabularEncoder, XShards } from 'shardfit';

const { values } = parseArgs({ options: { executors: { type: 'string', default: '2' }, memory: { type: 'string' } } });
const file = fileURLToPath(new URL('../data/flights-3m.parquet', import.meta.resolve('vega-datasets')));
const cluster = await Cluster.local({ executors: Number(values.executors), memory: values.memory });
const stages = {};

async function peakMegabytes() {
  const peak = () => ({ megabytes: [Math.round(process.resourceUsage().maxRSS / 1024)] });
  const executors = await XShards.generate(peak, { cluster, partitions: cluster.executors.length });
  return {
    'driver peak MiB': peak().megabytes[0],
    'executor peaks MiB': [...(await executors.collect()).getChild('megabytes')].join(', '),
  };
}

async function stage(name, work) {
  const start = performance.now();
  const result = await work();
  const seconds = Number(((performance.now() - start) / 1000).toFixed(2));
  stages[name] = { seconds, ...(await peakMegabytes()) };
  return result;
}

const flights = await stage('read', () => readParquet(file, { cluster }));
const kept = await stage('filter', () => flights.filter((row) => row.distance >= 100 && row.delay > -60));
const [train, test] = await stage('label and split', async () => {
  const labelled = await kept.withColumn('late', (row) => row.delay > 15);
  return labelled.randomSplit([0.9, 0.1], { seed: 1 });
});
// From the training rows alone, so that the test rows' delays do not leak into their features.
const routes = await stage('group', () =>
  train.groupBy(['origin', 'destination'], { routeFlights: 'count', routeDelay: { mean: 'delay' } }),
);
const [trainRows, testRows] = await stage('join', () =>
  Promise.all([train, test].map((part) => part.merge(routes, { how: 'left' }))),
);
const encoder = await stage('fit the encoder', () =>
  TabularEncoder.fit(trainRows, { labelCol: 'late', excludeCols: ['delay'], maxCategories: 32 }),
);

const initializer = (seed) => tf.initializers.glorotUniform({ seed });
const model = tf.sequential({
  layers: [
    tf.layers.dense({
      inputShape: [encoder.featureCount],
      units: 64,
      activation: 'relu',
      kernelInitializer: initializer(1),
    }),
    tf.layers.dense({ units: 1, activation: 'sigmoid', kernelInitializer: initializer(2) }),
  ],
});
const estimator = Estimator.fromModel({
  model,
  encoder,
  loss: 'binaryCrossentropy',
  optimizer: new Adam({ learningRate: 3e-3 }),
  engine: 'compiled',
  seed: 1,
});
await stage('encode and train an epoch', () =>
  estimator.fit(trainRows, { batchSize: 1024, epochs: 1, verbose: false }),
);
const scores = await stage('evaluate', () => estimator.evaluate(testRows, { metrics: [new Accuracy(), new AUC()] }));
const { late } = await testRows.describe('late');

console.log(`${cluster.executors.length} executors on ${cpus().length} x ${cpus()[0].model}, Node ${process.version}`);
console.log(
  `${await flights.count()} flights, ${await trainRows.count()} trained on, ${encoder.featureCount} features`,
);
console.table(stages);
console.log(
  `In all ${Object.values(stages)
    .reduce((sum, { seconds }) => sum + seconds, 0)
    .toFixed(1)} s.`,
);
console.log(
  `Test accuracy ${scores.accuracy.toFixed(4)} (always "on time": ${(1 - late.mean).toFixed(4)}), AUC ${scores.auc.toFixed(4)}.`,
);
await cluster.stop();
