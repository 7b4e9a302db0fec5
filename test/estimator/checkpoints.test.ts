import { copyFileSync, readdirSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Adam, EarlyStopping, Estimator, EveryEpoch, MaxIteration, Plateau, SeveralIteration, XShards } from 'shardfit';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { CheckpointStore } from '../../src/checkpoint/store.ts';
import {
  COLUMNS,
  classifier,
  LOSS,
  largestGap,
  makeRows,
  QUIET,
  startScript,
  useClusters,
  useFolders,
  weightsOf,
} from './support.ts';

const clusterOf = useClusters();
const folder = useFolders();
const rows = makeRows(40);
const dataOn = async (executors, source = rows) =>
  XShards.from(source, { cluster: await clusterOf(executors), partitions: 4 });
const stepsIn = (modelDir) => new CheckpointStore(modelDir).steps();
const FIT = { ...QUIET, batchSize: 8 };

function fresh(modelDir, settings = {}) {
  const model = classifier({ between: [tf.layers.dropout({ rate: 0.2 })] });
  return Estimator.fromModel({
    model,
    loss: LOSS,
    optimizer: new Adam({ learningRate: 0.05 }),
    modelDir,
    seed: 1,
    ...settings,
  });
}

test('a checkpoint of a long run is small, and resumes with its whole history when it is copied alone', async () => {
  const data = await dataOn(1);
  const [modelDir, elsewhere] = [folder(), folder()];
  const fit = (dir, options) =>
    fresh(dir, { optimizer: new Adam({ learningRate: 0.5, schedule: new Plateau({ patience: 1, factor: 0.9 }) }) }).fit(
      data,
      { ...FIT, validationData: data, epochs: 70, ...options },
    );
  const whole = await fit(modelDir);
  const name = readdirSync(modelDir).find((each) => each.startsWith('step-000000340'));
  copyFileSync(join(modelDir, name), join(elsewhere, name));
  const { state } = await new CheckpointStore(elsewhere).read(340);
  expect(statSync(join(elsewhere, name)).size).toBeLessThan(JSON.stringify(state).length / 2);

  const resumed = await fit(elsewhere, { resume: true });
  expect(resumed.epochs.slice(0, 68)).toEqual(whole.epochs.slice(0, 68));
  expect(resumed.epochs.map(({ validation }) => validation)).toEqual(whole.epochs.map(({ validation }) => validation));
});

describe('in a new process', () => {
  const run = (settings) => startScript('train.mjs', { rows, ...settings }).ended;
  let undisturbed;
  beforeAll(async () => {
    [undisturbed] = (await run({ modelDir: folder() })).messages;
    expect(undisturbed.epochs).toHaveLength(4);
  });

  test.each([
    ['within an epoch', 8],
    ['at the end of an epoch', 11],
  ])('a run killed %s resumes to the same bits and history', async (_, signalAt) => {
    const modelDir = folder();
    expect((await run({ modelDir, signalAt, signal: 'SIGKILL' })).signal).toBe('SIGKILL');
    expect((await stepsIn(modelDir)).at(-1)).toBe(signalAt - 1);
    expect((await run({ modelDir })).messages).toEqual([undisturbed]);
  });

  test('Ctrl-C writes a checkpoint and exits, and the run resumes', async () => {
    const modelDir = folder();
    expect(await run({ modelDir, signalAt: 6, signal: 'SIGINT' })).toMatchObject({ code: 130, messages: [] });
    expect((await stepsIn(modelDir)).at(-1)).toBe(7);
    const returned = await run({ modelDir, signalAt: 12, signal: 'SIGTERM', afterwards: 'return' });
    expect(returned).toMatchObject({ code: 0, messages: [{ endedBy: 'SIGTERM' }] });
    expect((await run({ modelDir })).messages).toEqual([undisturbed]);
  });

  test('an evaluator follows the trainer and keeps the best model', async () => {
    const modelDir = folder();
    const layers = [
      tf.layers.dense({ inputShape: [3], units: 8, activation: 'relu' }),
      tf.layers.dropout({ rate: 0.3 }),
      tf.layers.dense({ units: 3, activation: 'softmax' }),
    ];
    const evaluator = Estimator.fromModel({ model: tf.sequential({ layers }), loss: LOSS, modelDir });
    const data = await dataOn(1);
    const trainer = run({ modelDir });
    const seen = [];
    for await (const result of evaluator.evaluateContinuously(data, COLUMNS)) seen.push(result);
    await trainer;
    expect(seen.at(-1)).toMatchObject({
      iteration: 20,
      scores: { loss: expect.closeTo(undisturbed.epochs[3].validation.loss, 6) },
    });
    const best = await Estimator.load(join(modelDir, 'best'));
    expect((await best.evaluate(data)).loss).toBe(Math.min(...seen.map(({ scores }) => scores.loss)));
    for await (const again of evaluator.evaluateContinuously(data, COLUMNS)) expect(again.best).toBe(false);
  });
});

test('a checkpoint trigger fires across epochs, and the last few stay', async () => {
  const modelDir = folder();
  const options = { ...FIT, endTrigger: new MaxIteration(12), checkpointTrigger: new SeveralIteration(3) };
  await fresh(modelDir).fit(await dataOn(2), options);
  expect(await stepsIn(modelDir)).toEqual([3, 6, 9, 12]);
  await fresh(modelDir).fit(await dataOn(2), { ...options, endTrigger: new MaxIteration(9), keepCheckpoints: 2 });
  expect(await stepsIn(modelDir)).toEqual([6, 9]);
  expect(await stepsIn(join(modelDir, 'earlier-1'))).toEqual([3, 6, 9, 12]);
});

test('a run resumes on another number of executors, with the seed of the checkpoint', async () => {
  const [modelDir, straight] = [folder(), fresh()];
  await straight.fit(await dataOn(2), { ...FIT, endTrigger: new MaxIteration(20) });
  await fresh(modelDir).fit(await dataOn(4), { ...FIT, endTrigger: new MaxIteration(7) });
  const resumed = fresh(modelDir, { seed: undefined });
  await resumed.fit(await dataOn(1), { ...FIT, endTrigger: new MaxIteration(20), resume: true });
  expect(largestGap(weightsOf(resumed.getModel()), weightsOf(straight.getModel()))).toBeLessThan(1e-5);
});

test.each([{}, { averageEvery: 3 }])(
  'early stopping and a plateau schedule remember across a resume, with %j',
  async (aggregation) => {
    const data = await dataOn(2);
    const validationData = await dataOn(
      2,
      rows.map((row) => ({ ...row, y: (row.y + 1) % 3 })),
    );
    const settings = {
      optimizer: new Adam({ learningRate: 0.05, schedule: new Plateau({ metric: 'loss', patience: 1, factor: 0.5 }) }),
    };
    const options = {
      ...FIT,
      ...aggregation,
      validationData,
      endTrigger: new EarlyStopping({ patience: 4 }),
      resume: true,
    };
    const [straight, modelDir] = [fresh(folder(), settings), folder()];
    const expected = await straight.fit(data, options);
    await fresh(modelDir, settings).fit(data, { ...options, epochs: 3 });
    const resumed = fresh(modelDir, settings);
    expect((await resumed.fit(data, options)).iteration).toBe(expected.iteration);
    expect(weightsOf(resumed.getModel())).toEqual(weightsOf(straight.getModel()));
  },
);

test('after a finished fit, resume with epochs trains that many more', async () => {
  const [modelDir, data] = [folder(), await dataOn(1)];
  await fresh(modelDir).fit(data, { ...FIT, epochs: 2, resume: true });
  const { epochs } = await fresh(modelDir).fit(data, { ...FIT, epochs: 2, resume: true });
  expect(epochs.map(({ epoch }) => epoch)).toEqual([1, 2, 3, 4]);
});

test('a damaged checkpoint is named, and the one before it is used', async () => {
  const [modelDir, data] = [folder(), await dataOn(2)];
  const first = fresh(modelDir);
  await first.fit(data, { ...FIT, epochs: 2 });
  const newest = readdirSync(modelDir)
    .filter((name) => name.endsWith('.ckpt'))
    .sort()
    .at(-1);
  truncateSync(join(modelDir, newest), 300);
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  const resumed = fresh(modelDir);
  await resumed.fit(data, { ...FIT, epochs: 2, resume: true });
  expect(warn).toHaveBeenCalledWith(expect.stringContaining(newest));
  warn.mockRestore();
  expect(weightsOf(resumed.getModel())).toEqual(weightsOf(first.getModel()));
});

test('a checkpoint of another model, optimizer, seed or data is refused', async () => {
  const [modelDir, data] = [folder(), await dataOn(1)];
  await fresh(modelDir).fit(data, { ...FIT, endTrigger: new MaxIteration(3) });
  const resume = (settings, source = data) => fresh(modelDir, settings).fit(source, { ...FIT, resume: true });
  await expect(resume({ model: classifier({ units: 9 }) })).rejects.toThrow(
    'another model: weight 0 is [3, 8] there and [3, 9] here',
  );
  await expect(resume({ model: classifier({ activation: 'relu' }) })).rejects.toThrow(
    'layer 0 is Dense (tanh) there and Dense (relu) here',
  );
  await expect(resume({ optimizer: 'sgd' })).rejects.toThrow('optimizer adam, not sgd');
  await expect(resume({ seed: 2 })).rejects.toThrow('seed 1, not 2');
  await expect(resume({}, await dataOn(1, makeRows(44)))).rejects.toThrow('other data');
  expect(await stepsIn(modelDir)).toEqual([3]);
});

test('two fits cannot write one modelDir', async () => {
  const [modelDir, data] = [folder(), await dataOn(1)];
  let second;
  const run = async () => {
    second = await fresh(modelDir)
      .fit(data, FIT)
      .catch((error) => error);
  };
  await fresh(modelDir).fit(data, { ...FIT, actions: [{ when: new EveryEpoch(), run }] });
  expect(second.message).toContain(modelDir);
  expect((await fresh(modelDir).fit(data, { ...FIT, resume: true })).iteration).toBe(10);
});

test('evaluate and predict can use the best or any kept checkpoint', async () => {
  const [modelDir, data] = [folder(), await dataOn(2)];
  const validationData = await dataOn(
    2,
    rows.map((row) => ({ ...row, y: (row.y + 1) % 3 })),
  );
  const estimator = fresh(modelDir);
  const { epochs } = await estimator.fit(data, { ...FIT, epochs: 5, validationData, keepCheckpoints: 2 });
  const losses = epochs.map(({ validation }) => validation.loss);
  expect(await stepsIn(modelDir)).toEqual([5, 20, 25]);
  expect((await estimator.evaluate(validationData, { checkpoint: 'best' })).loss).toBe(Math.min(...losses));
  expect((await estimator.evaluate(validationData, { checkpoint: 20 })).loss).toBe(losses[3]);
  expect((await estimator.evaluate(validationData)).loss).toBe(losses[4]);
  const scored = (await (await estimator.predict(validationData, { checkpoint: 20 })).collect()).toArray();
  expect(scored.reduce((total, { prediction, y }) => total - Math.log(prediction.get(y)), 0) / 40).toBeCloseTo(
    losses[3],
    5,
  );
  await expect(estimator.evaluate(data, { checkpoint: 7 })).rejects.toThrow('It has steps 5, 20, 25');
});
