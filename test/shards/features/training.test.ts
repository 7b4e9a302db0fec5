import { createRequire } from 'node:module';
import * as tf from '@tensorflow/tfjs';
import { Accuracy, Adam, Estimator, ImagePreprocessor, readCsv, SGD, TabularEncoder, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import { LOSS, seeded, useClusters, useFolders, weightsOf } from '../../estimator/support.ts';
import { range } from '../harness.ts';
import { valuesOf } from './harness.ts';

const BUDGET = 200_000;
const roomy = useClusters();
const cramped = useClusters({ memory: BUDGET });
const newFolder = useFolders();

const network = (inputShape, classes) =>
  seeded(
    tf.sequential({
      layers: [
        inputShape.length > 1
          ? tf.layers.flatten({ inputShape })
          : tf.layers.activation({ inputShape, activation: 'linear' }),
        tf.layers.dense({ units: 16, activation: 'relu' }),
        tf.layers.dense({ units: classes, activation: 'softmax' }),
      ],
    }),
  );

test('augmented epochs over four times the memory give the weights that they give in memory', async () => {
  const rows = range(6400).map((row) => ({
    image: Uint8Array.from(range(256), (i) => (row * 31 + i * i) % 251),
    y: row % 3,
  }));
  const train = async (cluster, flip) => {
    const data = await XShards.from(rows, { cluster, partitions: 16 });
    expect(data.lineage.bytes).toBeGreaterThan(4 * 2 * BUDGET);
    const images = await ImagePreprocessor.fit(data, { col: 'image', inputShape: [16, 16, 1], padding: 1, flip });
    const estimator = Estimator.fromModel({
      model: network(images.shape, 3),
      loss: LOSS,
      optimizer: new SGD({ learningRate: 0.1 }),
      seed: 1,
    });
    await estimator.fit(await images.transform(data), {
      featureCols: ['image'],
      labelCols: ['y'],
      epochs: 2,
      batchSize: 200,
      verbose: false,
    });
    return weightsOf(estimator.getModel());
  };
  const inMemory = await train(await roomy(2), true);
  expect(await train(await cramped(2), true)).toEqual(inMemory);
  expect(await train(await roomy(2), false)).not.toEqual(inMemory);
});

test('penguins with gaps are refused without an encoder; with one they train, and its vocabulary is saved', async () => {
  const cluster = await roomy(2);
  const data = await readCsv(createRequire(import.meta.url).resolve('@observablehq/sample-datasets/penguins.csv'), {
    cluster,
    partitions: 3,
  });
  const bare = Estimator.fromModel({ model: network([1], 3), loss: LOSS, optimizer: new Adam() });
  const labelled = await data.withColumn('y', () => 0);
  await expect(
    bare.fit(labelled, { featureCols: ['body_mass_g'], labelCols: ['y'], epochs: 1, verbose: false }),
  ).rejects.toThrow(/"body_mass_g" has 2 missing values/);

  const [train, held] = await data.randomSplit([0.7, 0.3], { seed: 1 });
  const encoder = await TabularEncoder.fit(train, { labelCol: 'species' });
  const model = network([encoder.featureCount], encoder.classes.length);
  const estimator = Estimator.fromModel({
    model,
    encoder,
    loss: LOSS,
    optimizer: new Adam({ learningRate: 0.01 }),
    metrics: [new Accuracy()],
    seed: 1,
  });
  await estimator.fit(train, { epochs: 10, batchSize: 32, verbose: false });
  expect((await estimator.evaluate(held)).accuracy).toBeGreaterThan(0.95);

  const folder = newFolder();
  await estimator.save(folder);
  const unseen = await (await held.drop('species')).withColumn('island', () => 'Elsewhere');
  const predicted = await valuesOf(estimator.predict(unseen), 'predictedLabel');
  expect(new Set(predicted)).toEqual(new Set(encoder.classes));
  expect(await valuesOf((await Estimator.load(folder)).predict(unseen), 'predictedLabel')).toEqual(predicted);
});
