import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Estimator, EveryEpoch, Prune, SGD, StepDecay, XShards } from 'shardfit';
import { expect, onTestFinished, test, vi } from 'vitest';
import { classifier, LOSS, makeRows, QUIET, useClusters } from '../estimator/support.ts';
import { scratch } from './scratch.ts';

const clusterOf = useClusters();
const shards = async () => XShards.from(makeRows(96), { cluster: await clusterOf(2) });
const estimatorWith = (options = {}) =>
  Estimator.fromModel({ model: classifier(), loss: LOSS, metrics: ['accuracy'], seed: 1, ...options });
const values = (points) => points.map(({ value }) => value);

test("summaries hold the history's values over several fits, without a folder", async () => {
  const data = await shards();
  const schedule = new StepDecay({ every: 3, factor: 0.5 });
  const estimator = estimatorWith({ optimizer: new SGD({ learningRate: 0.5, schedule }) });
  expect(estimator.getTrainSummary('loss')).toEqual([]);
  const options = { ...QUIET, validationData: data, actions: [new Prune({ sparsity: 0.5 })] };
  const epochs = [...(await estimator.fit(data, options)).epochs, ...(await estimator.fit(data, options)).epochs];

  expect(values(estimator.getTrainSummary('LearningRate'))).toEqual([0.5, 0.5, 0.5, 0.25, 0.25, 0.25]);
  expect(values(estimator.getTrainSummary('epoch/loss'))).toEqual(epochs.map(({ loss }) => loss));
  expect(values(estimator.getValidationSummary('accuracy'))).toEqual(
    epochs.map(({ validation }) => validation.accuracy),
  );
  const [first, second, third] = values(estimator.getTrainSummary('loss'));
  expect((first + second + third) / 3).toBeCloseTo(epochs[0].loss, 6);
  expect(estimator.getTrainSummary('gradientNorm').at(-1).value).toBeGreaterThan(0);
  expect(estimator.getTrainSummary('sparsity').at(-1).value).toBeCloseTo(0.5);
});

test('chosen steps are traced on every executor, and a resumed run has its whole curves', async () => {
  const [data, modelDir] = [await shards(), scratch()];
  await estimatorWith({ modelDir }).fit(data, { ...QUIET, epochs: 2, traceSteps: [2, 4] });
  const { traceEvents } = JSON.parse(readFileSync(join(modelDir, 'summaries/trace.json'), 'utf8'));
  const computed = traceEvents.filter(({ name }) => name === 'compute').map(({ pid, args }) => `${pid}:${args.step}`);
  expect(new Set(computed).size).toBe(4);
  expect(new Set(computed.map((key) => key.split(':')[1]))).toEqual(new Set(['2', '4']));

  const resumed = estimatorWith({ modelDir });
  await resumed.fit(data, { ...QUIET, resume: true });
  expect(resumed.getTrainSummary('loss').map(({ iteration }) => iteration)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
});

test('summaries can be turned off, and options that need more are refused', async () => {
  const [data, modelDir] = [await shards(), scratch()];
  const estimator = estimatorWith({ modelDir, summaryDir: false });
  await expect(estimator.saveReport(join(modelDir, 'report.html'))).rejects.toThrow('Call fit() first');
  await expect(estimator.fit(data, { ...QUIET, traceSteps: [1] })).rejects.toThrow('"traceSteps" needs a folder');
  const target = { metric: 'acuracy', atLeast: 0.5 };
  await expect(estimator.fit(data, { ...QUIET, validationData: data, target })).rejects.toThrow(
    'Did you mean "accuracy"',
  );
  await estimator.fit(data, QUIET);
  expect(readdirSync(modelDir)).toEqual([expect.stringMatching(/\.ckpt$/)]);
});

test('the page is served for as long as the fit runs', async () => {
  const said = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => said.mockRestore());
  const url = () => /http\S+/.exec(said.mock.calls[0][0])[0];
  const statuses = [];
  const run = async () => statuses.push((await fetch(url())).status);
  await estimatorWith().fit(await shards(), { ...QUIET, ui: true, actions: [{ when: new EveryEpoch(), run }] });
  expect(statuses).toEqual([200]);
  await expect(fetch(url())).rejects.toThrow();
});

test('a report without an encoder tells classes from quantities by the loss', async () => {
  const [data, path] = [await shards(), join(scratch(), 'report.html')];
  const classes = estimatorWith();
  await classes.fit(data, QUIET);
  await classes.saveReport(path, { data });
  expect(readFileSync(path, 'utf8')).toMatch(/Confusion matrix <small>96 rows/);

  const model = tf.sequential({ layers: [tf.layers.dense({ inputShape: [3], units: 1 })] });
  const quantity = Estimator.fromModel({ model, loss: 'meanSquaredError' });
  await quantity.fit(data, QUIET);
  await quantity.saveReport(path, { data });
  expect(readFileSync(path, 'utf8').match(/<circle /g)).toHaveLength(96);
});
