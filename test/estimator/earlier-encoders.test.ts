import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import * as shardfit from 'shardfit';
import { describe, expect, test } from 'vitest';
import { CheckpointStore } from '../../src/checkpoint/store.ts';
import { trainedEncoder } from '../../src/estimator/encoder-record.ts';
import { resultOf, shardfit as run } from '../cli/command.ts';
import { firstPredictions, open } from '../fixtures/encoder-runs-v1/program.mjs';
import { trainOn } from '../fixtures/marker-runs-v1/program.mjs';
import { useClusters, useFolders, weightsOf } from './support.ts';

const clusterOf = useClusters();
const folder = useFolders();
const FIXTURES = fileURLToPath(new URL('../fixtures', import.meta.url));
/** What the first release itself gave, from each stored run and after resuming it. */
const expected = JSON.parse(readFileSync(join(FIXTURES, 'encoder-runs-v1/expected.json'), 'utf8'));
const closeTo = (values) => values.map((value) => expect.closeTo(value, 5));

function copyOf(path) {
  const copy = folder();
  cpSync(join(FIXTURES, path), copy, { recursive: true });
  return copy;
}

async function start(name, modelDir, encoder?) {
  const warnings = [];
  const onWarning = ({ message }) => warnings.push(message);
  return { ...(await open(shardfit, name, await clusterOf(1), { modelDir, onWarning }, encoder)), warnings };
}

test.each([
  ['unchanged', []],
  ['index', [/treats "0" differently/]],
  ['weight', [/"w" is among the encoder's features. It stays a feature/]],
  ['lists', [/treats "pair" differently/]],
  ['text', [/treats "rooms", "amount" differently/]],
])('a run of the first release goes on as it would have there: %s', async (name, said) => {
  const modelDir = copyOf(`encoder-runs-v1/${name}`);
  const { data, model, estimator, fit, warnings } = await start(name, modelDir);
  const untrained = weightsOf(model);
  expect(await firstPredictions(estimator, data, { checkpoint: 5 })).toEqual(closeTo(expected[name].stored));
  expect(weightsOf(model)).toEqual(untrained);

  await fit();
  expect(warnings).toEqual(said.map((pattern) => expect.stringMatching(pattern)));
  expect(estimator.getModel()).toBe(model);
  const saved = folder();
  await estimator.save(saved);
  expect(await firstPredictions(await shardfit.Estimator.load(saved), data)).toEqual(closeTo(expected[name].resumed));

  // The checkpoint that this release has written since serves as well.
  const again = await start(name, modelDir);
  await again.fit();
  const undisturbed = await start(name, copyOf(`encoder-runs-v1/${name}`));
  for (const _ of [1, 2]) await undisturbed.fit();
  expect(weightsOf(again.model)).toEqual(weightsOf(undisturbed.model));
});

test('a model that had other inputs goes on with the encoder that the refusal points to', async () => {
  const modelDir = copyOf('encoder-runs-v1/embedded');
  const path = join(modelDir, 'trained-encoder.json');
  await expect((await start('embedded', modelDir)).fit()).rejects.toThrow(
    `TabularEncoder.load(${JSON.stringify(path)})`,
  );
  const { data, estimator, fit } = await start('embedded', modelDir, await shardfit.TabularEncoder.load(path));
  await fit();
  expect(await firstPredictions(estimator, data)).toEqual(closeTo(expected.embedded.resumed));
});

test('an encoder fitted with other options is refused, unless the rules of fitting have changed since', async () => {
  await expect((await start('weight', copyOf('encoder-runs-v1/index'))).fit()).rejects.toThrow(/another encoder/);
  const modelDir = folder();
  const first = await start('unchanged', modelDir);
  await first.fit();
  await expect((await start('weight', modelDir)).fit()).rejects.toThrow(/another encoder/);

  const store = new CheckpointStore(modelDir);
  const checkpoint = await store.read(5);
  checkpoint.state.trainedEncoder.rules--;
  await store.write({ ...checkpoint, iteration: 6 }, { keep: 1, best: false });
  const later = await start('weight', modelDir);
  await later.fit();
  expect(later.estimator.encoder.toJSON()).toEqual(first.encoder.toJSON());
});

test('a checkpoint that holds its encoder resumes with it', async () => {
  const { data, estimator, fit, warnings } = await start('weight', copyOf('encoder-runs-v2/weight'));
  const stored = JSON.parse(readFileSync(join(FIXTURES, 'encoder-runs-v2/predictions.json'), 'utf8'));
  expect(await firstPredictions(estimator, await data.drop('w'), { checkpoint: 5 })).toEqual(closeTo(stored));
  await fit();
  expect(estimator.encoder.featureNames).toContain('w (unused)');
  expect(warnings).toEqual([]);
});

test('the command goes on with a run of the first release, twice', async () => {
  const root = copyOf('encoder-runs-v1');
  const { code, stderr } = await run(root, 'train --resume --out command --epochs 2');
  expect(stderr).toMatch(/Warning: The run began with an encoder that treats "0" differently/);
  expect(code).toBe(0);
  const { loss, ...others } = expected.command;
  expect(await resultOf(root, 'train --resume --out command --epochs 3')).toMatchObject({
    ...others,
    loss: expect.closeTo(loss, 5),
  });
});

test.each([
  ['index', '"0"'],
  ['lists', '"pair"'],
  ['text', '"rooms", "amount"'],
  ['embedded', '"rooms", "shop", "amount"'],
])('a model whose inputs are fixed for the first release gets its features: %s', async (name, columns) => {
  const { data, encoder } = await start(name, undefined);
  const { state } = await new CheckpointStore(join(FIXTURES, 'encoder-runs-v1', name)).read(5);
  const released = trainedEncoder(state, encoder);
  const inputs = released.inputs.map(({ shape }) => tf.input({ shape }));
  const joined = inputs.length > 1 ? tf.layers.concatenate().apply(inputs) : inputs[0];
  const model = tf.model({ inputs, outputs: tf.layers.dense({ units: 1, activation: 'sigmoid' }).apply(joined) });
  const estimator = shardfit.Estimator.fromModel({ model, encoder, loss: 'binaryCrossentropy' });
  const warnings = [];
  await estimator.fit(data, { verbose: false, onWarning: (warning) => warnings.push(warning) });
  expect(estimator.encoder.toJSON()).toEqual(released.toJSON());
  expect(warnings).toEqual([{ kind: 'fixedInputs', message: expect.stringContaining(`treats ${columns} as`) }]);
});

describe('a run of the first release, on a file with missing markers,', () => {
  const losses = JSON.parse(readFileSync(join(FIXTURES, 'marker-runs-v1/losses.json'), 'utf8'));
  const resume = async (name, modelDir, reading?) => trainOn(shardfit, name, await clusterOf(1), modelDir, reading);

  test.each(['text', 'dropped'])('goes on as it would have there: %s', async (name) => {
    expect(await resume(name, copyOf(`marker-runs-v1/${name}`))).toBeCloseTo(losses[name], 4);
  });

  test.each(['number', 'word'])('that it misread goes on with the option that the refusal names: %s', async (name) => {
    const modelDir = copyOf(`marker-runs-v1/${name}`);
    await expect(resume(name, modelDir)).rejects.toThrow('pass `legacyMarkers: true`');
    expect(await resume(name, modelDir, { legacyMarkers: true })).toBeCloseTo(losses[name], 4);
  });

  test('that it misread goes on by itself in the command, twice', async () => {
    const root = copyOf('marker-runs-v1');
    await resultOf(root, 'train --resume --out command --epochs 2');
    expect((await resultOf(root, 'train --resume --out command --epochs 3')).loss).toBeCloseTo(losses.command, 4);
  });
});
