import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs-node';
import { Cluster, Estimator, SGD, XShards } from 'shardfit';
import { afterAll, expect, test } from 'vitest';

const cluster = await Cluster.local({ executors: 2 });
const folder = mkdtempSync(join(tmpdir(), 'shardfit-interop-'));
afterAll(async () => {
  await cluster.stop();
  rmSync(folder, { recursive: true });
});

const rows = Array.from({ length: 24 }, (_, i) => ({ a: i % 5, b: (i * i) % 5, c: (i >> 2) % 5, y: i % 2 }));
const data = await XShards.from(rows, { cluster, partitions: 2 });
const options = { featureCols: ['a', 'b', 'c'], labelCols: ['y'], batchSize: rows.length, epochs: 3, verbose: false };
const loss = 'binaryCrossentropy';

function textModel() {
  const model = tf.sequential({
    layers: [
      tf.layers.embedding({ inputShape: [3], inputDim: 5, outputDim: 4 }),
      tf.layers.conv1d({ filters: 3, kernelSize: 2, activation: 'relu' }),
      tf.layers.layerNormalization({ epsilon: 0.1 }),
      tf.layers.lstm({ units: 3 }),
      tf.layers.dense({ units: 1, activation: 'sigmoid' }),
    ],
  });
  model.setWeights(model.getWeights().map(({ shape }, i) => tf.randomUniform(shape, -0.7, 0.7, 'float32', i + 1)));
  return model;
}

const weightsOf = (model) => model.getWeights().flatMap((weight) => [...weight.dataSync()]);

test.each(['compiled', 'tfjs'])('a tfjs-node model trains on the %s engine as it does in model.fit', async (engine) => {
  const reference = textModel();
  reference.compile({ optimizer: tf.train.sgd(0.5), loss });
  const [x, y] = [rows.map(({ a, b, c }) => [a, b, c]), rows.map((row) => [row.y])];
  await reference.fit(tf.tensor(x), tf.tensor(y), { batchSize: rows.length, epochs: 3, verbose: 0 });

  const model = textModel();
  const tensors = tf.memory().numTensors;
  const estimator = Estimator.fromModel({ model, loss, engine, optimizer: new SGD({ learningRate: 0.5 }) });
  await estimator.fit(data, options);
  expect(weightsOf(await estimator.getModel())).toEqual(weightsOf(reference).map((value) => expect.closeTo(value, 4)));
  expect([tf.getBackend(), tf.memory().numTensors]).toEqual(['tensorflow', tensors]);
});

test('the tfjs engine runs on tfjs-node in each executor, although its module imports plain tfjs', async () => {
  const module = join(folder, 'loss.mjs');
  writeFileSync(
    module,
    `import { writeFileSync } from 'node:fs';
    import { createRequire } from 'node:module';
    const tf = createRequire(${JSON.stringify(import.meta.url)})('@tensorflow/tfjs');
    export function reportingLoss(yTrue, yPred) {
      writeFileSync(new URL('backend-' + process.pid, import.meta.url), tf.getBackend());
      return yPred.sub(yTrue).square().mean(-1);
    }`,
  );
  const { reportingLoss } = await import(module);
  await Estimator.fromModel({ model: textModel(), loss: reportingLoss, engine: 'tfjs', module }).fit(data, options);
  const backends = cluster.executors.map(({ pid }) => readFileSync(join(folder, `backend-${pid}`), 'utf8'));
  expect(backends).toEqual(['tensorflow', 'tensorflow']);
});
