// Neural collaborative filtering on made-up clicks, scored by where a held-out item ranks among 50 others.
import * as tf from '@tensorflow/tfjs';
import { Adam, Estimator, HitRatio, NDCG, XShards } from 'shardfit';

const [USERS, ITEMS, GENRES] = [300, 400, 8];

// Each user clicks on items of one genre. The first click is held out for the test.
const [trainRows, testRows] = [[], []];
const pick = (count) => Math.floor(Math.random() * count);
for (let user = 0; user < USERS; user++) {
  const itemOf = (genre) => (genre % GENRES) + GENRES * pick(ITEMS / GENRES);
  const ignored = (count) =>
    Array.from({ length: count }, () => ({ user, item: itemOf(user + 1 + pick(GENRES - 1)), click: 0 }));
  const [heldOut, ...clicked] = new Set(Array.from({ length: 25 }, () => itemOf(user)));
  testRows.push({ user, item: heldOut, click: 1 }, ...ignored(50));
  trainRows.push(...clicked.map((item) => ({ user, item, click: 1 })), ...ignored(4 * clicked.length));
}

const [user, item] = [tf.input({ shape: [1] }), tf.input({ shape: [1] })];
const embed = (id, inputDim) => tf.layers.flatten().apply(tf.layers.embedding({ inputDim, outputDim: 16 }).apply(id));
const product = tf.layers.multiply().apply([embed(user, USERS), embed(item, ITEMS)]);
const pair = tf.layers.concatenate().apply([embed(user, USERS), embed(item, ITEMS)]);
const joined = tf.layers.concatenate().apply([product, tf.layers.dense({ units: 16, activation: 'relu' }).apply(pair)]);
const outputs = tf.layers.dense({ units: 1, activation: 'sigmoid' }).apply(joined);

const estimator = Estimator.fromModel({
  model: tf.model({ inputs: [user, item], outputs }),
  loss: 'binaryCrossentropy',
  optimizer: new Adam({ learningRate: 0.01 }),
  metrics: [new HitRatio({ k: 10, groupCol: 'user' }), new NDCG({ k: 10, groupCol: 'user' })],
  seed: 1,
});
const columns = { featureCols: [['user'], ['item']], labelCols: ['click'] };
await estimator.fit(await XShards.from(trainRows), { ...columns, batchSize: 256, epochs: 5 });
console.log(JSON.stringify(await estimator.evaluate(await XShards.from(testRows))));
