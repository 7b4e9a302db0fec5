import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import ort from 'onnxruntime-node';
import { Estimator, Imputer, TabularEncoder, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import { buildNetwork } from '../../src/cli/training/network.ts';
import { valuesOf } from '../shards/features/harness.ts';
import { estimatorFor, fitPipeline, modelFor, predictions } from './encoded-models.ts';
import { largestGap, randomSource, useClusters, useFolders } from './support.ts';

const clusterOf = useClusters();
const newFolder = useFolders();
const shardsOf = async (rows) => XShards.from(rows, { cluster: await clusterOf(1), partitions: 2 });
const ONCE = { epochs: 1, batchSize: 32, verbose: false };
const LOSS = { loss: 'sparseCategoricalCrossentropy' };
const OPTIONS = { labelCol: 'y', embed: ['shop'], bins: true, text: true, onWarning() {} };
const WORDS = ['the', 'film', 'plot', 'was', 'rather', 'café', '映画', "isn't", 'long'];

function makeRows(seed, colours = ['red', 'green']) {
  const random = randomSource(seed);
  const pick = (values) => values[Math.floor(random() * values.length)];
  return Array.from({ length: 120 }, (_, row) => ({
    weight: 1 + random(),
    income: row % 9 === 0 ? null : Math.exp(12 * random()),
    tiny: 1e-300 * Math.floor(5 * random()),
    huge: 1.5e308 * (2 * random() - 1),
    seen: row % 7 === 0 ? null : new Date(Date.UTC(2024, 0, 1) + Math.floor(500 * random())),
    colour: pick(colours),
    shop: pick(['s1', 's2', 's3']),
    note: row % 11 === 0 ? null : [...Array.from({ length: 4 }, () => pick(WORDS)), row % 2 ? 'good' : 'bad'].join(' '),
    y: row % 2 ? 'yes' : 'no',
  }));
}

const scoresOf = async (estimator, data) => (await predictions(estimator, data)).scores.flat();

/** What eager tfjs makes of the columns of `transform`. */
async function expectedScores(estimator, encoder, data) {
  const encoded = await encoder.transform(data);
  const { inputs } = encoder.steps?.at(-1) ?? encoder;
  const columns = await Promise.all(inputs.map(({ name }) => valuesOf(encoded, name)));
  const tensors = inputs.map(({ shape, dtype }, i) =>
    tf.tensor(columns[i].flat(), [columns[i].length, ...shape], dtype),
  );
  return estimator.getModel().predict(tensors).dataSync();
}

async function saved(estimator) {
  const dir = newFolder();
  await estimator.save(dir);
  return dir;
}

test('a pipeline feeds the model what transform shows, before and after a save', async () => {
  const [train, later] = await Promise.all([1, 2].map((seed) => shardsOf(makeRows(seed))));
  const encoder = await fitPipeline(train, [
    [Imputer, { cols: ['income'] }],
    [TabularEncoder, OPTIONS],
  ]);
  expect(encoder.steps[1].inputs.map(({ name }) => name)).toEqual(['features', 'bins', 'shop', 'note']);
  const estimator = Estimator.fromModel({ model: modelFor(encoder.steps[1]), encoder, ...LOSS });
  await estimator.fit(train, ONCE);
  const scores = await scoresOf(estimator, later);
  expect(largestGap(scores, await expectedScores(estimator, encoder, later))).toBeLessThan(1e-5);
  expect(await scoresOf(await Estimator.load(await saved(estimator)), later)).toEqual(scores);
});

test('a sample weight gives up its bins too, and ONNX Runtime agrees from raw columns', async () => {
  const [train, rows] = [await shardsOf(makeRows(1)), makeRows(2).map(({ weight, ...row }) => row)];
  const encoder = await TabularEncoder.fit(train, { ...OPTIONS, text: false });
  const estimator = estimatorFor(encoder, {}, LOSS);
  await estimator.fit(train, { ...ONCE, sampleWeightCol: 'weight' });
  expect(estimator.encoder.inputs).toEqual(encoder.inputs);
  const [before, after] = await Promise.all(
    [encoder, estimator.encoder].map((each) => valuesOf(each.transform(train), 'bins')),
  );
  expect(after).toEqual(before.map((positions) => positions.with(0, 0)));

  const path = join(newFolder(), 'model.onnx');
  await estimator.exportOnnx(path, { includeEncoder: true });
  const session = await ort.InferenceSession.create(path, { intraOpNumThreads: 1 });
  const tensorOf = (values) =>
    typeof values[0] === 'string'
      ? new ort.Tensor('string', values)
      : new ort.Tensor(
          'float64',
          Float64Array.from(values, (value) => value ?? Number.NaN),
        );
  const feeds = session.inputNames.map((name) => [name, tensorOf(rows.map((row) => row[name]))]);
  const { prediction } = await session.run(Object.fromEntries(feeds));
  expect(largestGap(prediction.data, await scoresOf(estimator, await shardsOf(rows)))).toBeLessThan(1e-5);
});

test('an ONNX file refuses a text column only with the encoder', async () => {
  const estimator = estimatorFor(await TabularEncoder.fit(await shardsOf(makeRows(1)), OPTIONS));
  const path = join(newFolder(), 'model.onnx');
  await expect(estimator.exportOnnx(path, { includeEncoder: true })).rejects.toThrow('include text column "note"');
  await estimator.exportOnnx(path);
  expect((await ort.InferenceSession.create(path, { intraOpNumThreads: 1 })).inputNames).toHaveLength(4);
});

test('a warm start carries over to an extended encoder, and reports edges that were fitted again', async () => {
  const [first, second] = await Promise.all([makeRows(1), makeRows(2, ['teal', 'red'])].map(shardsOf));
  const old = estimatorFor(await TabularEncoder.fit(first, OPTIONS));
  const dir = await saved(old);
  const extended = estimatorFor(await old.encoder.extend(second), { seed: 2 });
  expect(await extended.warmStart(dir)).toMatchObject({
    skipped: [],
    byValue: { added: ['colour=teal'], unmatched: [] },
  });
  expect(largestGap(await scoresOf(extended, first), await scoresOf(old, first))).toBeLessThan(1e-5);

  const recut = estimatorFor(await TabularEncoder.fit(first, { ...OPTIONS, bins: { count: 12 } }));
  const { unmatched } = (await recut.warmStart(dir)).byValue;
  expect(unmatched.map(({ name }) => name)).toEqual(
    ['weight', 'income', 'huge', 'seen'].map((name) => `column "${name}"`),
  );
});

test('a run does not resume with other edges', async () => {
  const [data, modelDir] = [await shardsOf(makeRows(1)), newFolder()];
  const run = async (count, epochs) => {
    const encoder = await TabularEncoder.fit(data, { ...OPTIONS, bins: { count } });
    return estimatorFor(encoder, {}, { ...LOSS, modelDir }).fit(data, { ...ONCE, epochs, resume: true });
  };
  await run(8, 1);
  await expect(run(9, 2)).rejects.toThrow('was trained with another encoder');
  await run(8, 2);
});

test('a model whose inputs do not suit is told how', async () => {
  const data = await shardsOf(makeRows(1));
  const encoder = await TabularEncoder.fit(data, OPTIONS);
  const predictWith = (index, change) => {
    const inputs = encoder.inputs.with(index, { ...encoder.inputs[index], ...change });
    const model = modelFor({ inputs, classes: encoder.classes });
    return Estimator.fromModel({ model, encoder }).predict(data);
  };
  await expect(predictWith(1, { shape: [2] })).rejects.toThrow("The encoder's bins are 5 float32 positions a row");
  await expect(predictWith(3, { vocabularySize: 100 })).rejects.toThrow(
    /makes \d+ of 1024 ids a row from column "note"/,
  );
});

test("the command's network learns from the words of a text", async () => {
  const [train, later] = await Promise.all([1, 2].map((seed) => shardsOf(makeRows(seed))));
  const encoder = await TabularEncoder.fit(train, { ...OPTIONS, embed: false, featureCols: ['income', 'note'] });
  const estimator = Estimator.fromModel({
    model: buildNetwork(encoder, []),
    encoder,
    loss: 'binaryCrossentropy',
    optimizer: tf.train.adam(0.05),
    metrics: ['accuracy'],
  });
  await estimator.fit(train, { ...ONCE, epochs: 20 });
  expect((await estimator.evaluate(later)).accuracy).toBeGreaterThan(0.85);
});

test('a stored encoder gives the values that it gave when it was saved', async () => {
  const fixture = (name) => join(import.meta.dirname, '../fixtures/bins-text-v2', name);
  const { rows, expected } = JSON.parse(readFileSync(fixture('rows.json'), 'utf8'));
  const encoded = await (await TabularEncoder.load(fixture('encoder.json'))).transform(await shardsOf(rows));
  const columns = await Promise.all(['features', 'bins', 'note'].map((column) => valuesOf(encoded, column)));
  expect(columns).toEqual([expected.features, expected.bins, expected.note]);
});
