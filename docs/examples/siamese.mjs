// One tower, applied to two inputs, learns whether two penguins are of the same species.
// The data is Kristen Gorman's, from Palmer Station LTER, through @observablehq/sample-datasets.
import * as tf from '@tensorflow/tfjs';
import { Adam, Estimator, readCsv, StandardScaler } from 'shardfit';

const [path = 'penguins.csv'] = process.argv.slice(2);
const measures = ['culmen_length_mm', 'culmen_depth_mm', 'flipper_length_mm', 'body_mass_g'];
const others = measures.map((name) => `other_${name}`);

const complete = await (await readCsv(path, { columns: ['species', ...measures] })).dropNulls();
const scaled = await (await StandardScaler.fit(complete, { cols: measures })).transform(complete);

/** Pairs each penguin with every penguin of its set. */
async function pairsOf(penguins) {
  const left = await penguins.withColumn('key', () => 0);
  const right = await left.rename(Object.fromEntries(['species', ...measures].map((name) => [name, `other_${name}`])));
  return (await left.merge(right, { on: 'key' })).withColumn('same', (row) =>
    Number(row.species === row.other_species),
  );
}
const [train, test] = await Promise.all((await scaled.randomSplit([0.6, 0.4], { seed: 1 })).map(pairsOf));

const tower = tf.sequential({
  layers: [tf.layers.dense({ inputShape: [4], units: 32, activation: 'relu' }), tf.layers.dense({ units: 8 })],
});
const inputs = [tf.input({ shape: [4] }), tf.input({ shape: [4] })];
const agreement = tf.layers.multiply().apply(inputs.map((input) => tower.apply(input)));
const model = tf.model({ inputs, outputs: tf.layers.dense({ units: 1, activation: 'sigmoid' }).apply(agreement) });

const estimator = Estimator.fromModel({
  model,
  loss: 'binaryCrossentropy',
  optimizer: new Adam({ learningRate: 3e-3 }),
  metrics: ['accuracy', 'auc'],
  seed: 1,
});
await estimator.fit(train, { featureCols: [measures, others], labelCols: ['same'], batchSize: 128 });
console.log(JSON.stringify(await estimator.evaluate(test)));
