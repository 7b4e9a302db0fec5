import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { InferenceSession, Tensor } from 'onnxruntime-node';
import { Accuracy, Estimator, F1, TabularEncoder, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import { cutOff } from '../../../src/metrics/labels.ts';
import { bestThresholdOf } from '../../../src/metrics/threshold.ts';
import { loadPredictor } from '../../../src/serve/index.ts';
import sklearn from '../../fixtures/choosing/sklearn.json' with { type: 'json' };
import { classifier, LOSS, useClusters, useFolders } from '../support.ts';
import { FIXED_COLUMNS, fixedEstimator, fixedRows } from './fixed.ts';

const clusterOf = useClusters();
const newFolder = useFolders();
const rows = fixedRows();
const dataOf = async (given = rows) => XShards.from(given, { cluster: await clusterOf(1), partitions: 3 });
const labelsOf = async (shards) => (await shards.head(rows.length)).map(({ predictedLabel }) => predictedLabel);
const FORMS = [1, 2].flatMap((units) => [false, true].map((fromLogits) => ({ units, fromLogits })));

const balancedAccuracy = ({ truePositives, falsePositives, trueNegatives, falseNegatives }) =>
  (truePositives / (truePositives + falseNegatives) + trueNegatives / (trueNegatives + falsePositives)) / 2;

test.each([
  ['f1', undefined],
  ['f1_macro', new F1({ average: 'macro' })],
  ['accuracy', 'accuracy'],
  ['matthews_corrcoef', 'matthewsCorrelation'],
  ['balanced_accuracy', balancedAccuracy],
])("for %s it is the one that scikit-learn's scores choose", async (scoring, metric) => {
  const [estimator, data] = [fixedEstimator(), await dataOf()];
  const { threshold, score } = sklearn.threshold[scoring];
  expect(await estimator.bestThreshold(data, { ...FIXED_COLUMNS, metric })).toBeCloseTo(threshold, 5);
  const { confusionMatrix, loss, rows, ...scores } = await estimator.evaluate(data, {
    ...FIXED_COLUMNS,
    metrics: ['confusionMatrix', ...(typeof metric === 'function' ? [] : [metric ?? 'f1'])],
  });
  const [[trueNegatives, falsePositives], [falseNegatives, truePositives]] = confusionMatrix;
  const reached = Object.values(scores)[0] ?? metric({ truePositives, falsePositives, trueNegatives, falseNegatives });
  expect(reached).toBeCloseTo(score, 12);
});

test.each(FORMS)('predict, a loaded model, the predictor and ONNX all decide by it, with %o', async (form) => {
  const named = rows.map(({ a, b, c, y }) => ({ a, b, c, y: y ? 'yes' : 'no' }));
  const data = await dataOf(named);
  const estimator = fixedEstimator({ ...form, encoder: await TabularEncoder.fit(data, { labelCol: 'y' }) });
  const before = await labelsOf(await estimator.predict(data));
  const threshold = await estimator.bestThreshold(data, { metric: 'accuracy' });
  const predicted = await estimator.predict(data);
  const labels = await labelsOf(predicted);
  expect(labels).not.toEqual(before);
  const expected = (await predicted.head(rows.length)).map(({ prediction }) => {
    const [no, yes] = form.units === 1 ? [0, prediction] : prediction;
    return (form.fromLogits ? 1 / (1 + Math.exp(no - yes)) : yes) >= threshold ? 'yes' : 'no';
  });
  expect(labels).toEqual(expected);

  const dir = newFolder();
  await estimator.save(dir);
  expect(await labelsOf(await (await Estimator.load(dir)).predict(data))).toEqual(labels);
  const predictor = await loadPredictor(dir);
  expect((await predictor.predict(named)).map(({ predictedLabel }) => predictedLabel)).toEqual(labels);
  await estimator.exportOnnx(join(dir, 'model.onnx'), { includeEncoder: true });
  const session = await InferenceSession.create(readFileSync(join(dir, 'model.onnx')));
  const feeds = session.inputNames.map((name) => [name, new Tensor(Float64Array.from(named, (row) => row[name]))]);
  expect((await session.run(Object.fromEntries(feeds))).predictedLabel.data).toEqual(labels);
});

test('it can be set, yields to a metric with its own, and ends with the weights that it was found for', async () => {
  const [estimator, data] = [fixedEstimator(), await dataOf()];
  estimator.threshold = 0;
  expect(await labelsOf(await estimator.predict(data, FIXED_COLUMNS))).toEqual(rows.map(() => 1));
  const metrics = ['recall', new Accuracy({ threshold: sklearn.threshold.accuracy.threshold - 1e-6 })];
  const { recall, accuracy } = await estimator.evaluate(data, { ...FIXED_COLUMNS, metrics });
  expect([recall, accuracy]).toEqual([1, sklearn.threshold.accuracy.score]);
  await expect(estimator.fit(data, { featureCols: ['absent'], labelCols: ['y'] })).rejects.toThrow('absent');
  expect(estimator.threshold).toBe(0);
  await estimator.fit(data, { ...FIXED_COLUMNS, verbose: false });
  expect(estimator.threshold).toBeUndefined();
  const dir = newFolder();
  estimator.threshold = 0.25;
  await estimator.saveReport(join(dir, 'report.html'), { data });
  expect(readFileSync(join(dir, 'report.html'), 'utf8')).toContain('from a probability of 0.2500');
  await estimator.save(dir);
  await estimator.warmStart(dir);
  expect(estimator.threshold).toBeUndefined();
  expect(() => {
    estimator.threshold = 50;
  }).toThrow('at most 1');
});

test("a fit's validation does not decide by the threshold of the weights before it", async () => {
  const data = await dataOf();
  const accuracyAfter = async (threshold) => {
    const estimator = fixedEstimator({ metrics: ['accuracy'] });
    estimator.threshold = threshold;
    const { epochs } = await estimator.fit(data, { ...FIXED_COLUMNS, validationData: data, verbose: false });
    return epochs[0].validation.accuracy;
  };
  expect(await accuracyAfter(0)).toBe(await accuracyAfter(undefined));
});

test('a model that was saved with a threshold keeps it', async () => {
  const estimator = await Estimator.load(
    fileURLToPath(new URL('../../fixtures/choosing/threshold-v2', import.meta.url)),
  );
  expect(estimator.threshold).toBe(0.75);
  const expected = rows.map(({ a, b }) => Number(3 * a - b >= Math.log(3)));
  expect(await labelsOf(await estimator.predict(await dataOf()))).toEqual(expected);
});

test('no threshold does better, even between neighbouring floats', () => {
  const scores = fc.array(fc.oneof(fc.float({ min: 0, max: 1, noNaN: true }), fc.constantFrom(0.5, 0.5 + 2 ** -24)), {
    minLength: 1,
  });
  const property = fc.property(scores, scores, (negatives, positives) => {
    const rightAt = (threshold) => {
      const cut = cutOff({ fromLogits: false }, threshold);
      return negatives.filter((score) => score < cut).length + positives.filter((score) => score >= cut).length;
    };
    const found = bestThresholdOf([negatives, positives], false, (each) => each.truePositives + each.trueNegatives);
    expect(rightAt(found)).toBe(Math.max(...[...negatives, ...positives, 1].map(rightAt)));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('what no threshold can serve is refused', async () => {
  const data = await dataOf();
  const search = (estimator, metric, on = data) => estimator.bestThreshold(on, { ...FIXED_COLUMNS, metric });
  await expect(search(Estimator.fromModel({ model: classifier(), loss: LOSS }))).rejects.toThrow(
    'gives 3 values a row',
  );
  await expect(search(fixedEstimator(), 'auc')).rejects.toThrow('"auc" cannot choose a threshold');
  await expect(search(fixedEstimator(), () => {})).rejects.toThrow('gave no number');
  const positives = await dataOf(rows.filter(({ y }) => y === 1));
  await expect(search(fixedEstimator(), 'f1', positives)).rejects.toThrow('of one class');
});
