import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { Estimator, XShards } from 'shardfit';
import { describe, expect, test } from 'vitest';
import { readLayersModel } from '../../src/estimator/saved-model.ts';
import { encodeManifest } from '../../src/storage/manifest.ts';
import { classifier, LOSS, makeRows, QUIET, seeded, useClusters, useFolders, weightsOf } from '../estimator/support.ts';

const clusterOf = useClusters();
const folder = useFolders();
const NEEDED = ['model.json', 'shardfit.json', 'weights.bin'];
const FILES = [...NEEDED, 'shardfit.onnx'].sort();

const modelOf = (seed, units = 2) => seeded(classifier({ units }), seed);
const loadedWeights = async (dir) => weightsOf((await Estimator.load(dir)).getModel());

async function saved(model = modelOf(1)) {
  const dir = folder();
  await Estimator.fromModel({ model, loss: LOSS }).save(dir);
  return dir;
}

function fixture(name) {
  const dir = folder();
  cpSync(new URL(`../fixtures/${name}`, import.meta.url), dir, { recursive: true });
  return dir;
}

async function whileChanged(path, change, check) {
  const sound = readFileSync(path);
  writeFileSync(path, change(Buffer.from(sound)));
  await check();
  writeFileSync(path, sound);
}

const flipped = (place, mask) => (bytes) => bytes.map((byte, index) => (index === place ? byte ^ mask : byte));

describe('damage is refused with the name of the file', () => {
  test.each(NEEDED)('in any byte of %s', async (name) => {
    const dir = await saved();
    const path = join(dir, name);
    const { length } = readFileSync(path);
    const masks = fc.sample(fc.integer({ min: 1, max: 255 }), { seed: 1, numRuns: length });
    for (const [place, mask] of masks.entries())
      await whileChanged(path, flipped(place, mask), () => expect(Estimator.load(dir)).rejects.toThrow(path));
    expect(await loadedWeights(dir)).toEqual(weightsOf(modelOf(1)));
  });

  test.each([
    ['weights.bin', 'half zeroed', (bytes) => bytes.fill(0, bytes.length / 2)],
    ['weights.bin', 'all NaN', (bytes) => bytes.fill(255)],
    ['weights.bin', 'empty', () => ''],
    ['model.json', 'another activation', (bytes) => String(bytes).replace('tanh', 'relu')],
    ['shardfit.json', 'cut', (bytes) => bytes.subarray(0, 100)],
    ['shardfit.json', 'null', () => 'null'],
    ['shardfit.json', 'other white space', (bytes) => String(bytes).replace(' ', '\t')],
    ['shardfit.json', 'passing for version 1', (bytes) => String(bytes).replace('"version": 2', '"version": 1')],
    ['shardfit.json', 'without checksums', (bytes) => String(bytes).replace(/,\s*"files".*/s, '}')],
  ])('%s: %s', async (name, _, change) => {
    const dir = await saved();
    await whileChanged(join(dir, name), change, () => expect(Estimator.load(dir)).rejects.toThrow(join(dir, name)));
  });

  test.each(NEEDED)('when %s is gone', async (name) => {
    const dir = await saved();
    rmSync(join(dir, name));
    await expect(Estimator.load(dir)).rejects.toThrow(`${join(dir, name)} does not exist`);
  });

  test("when it is another model's, also by a warm start and as a job's model", async () => {
    const dir = await saved();
    cpSync(join(await saved(modelOf(2)), 'weights.bin'), join(dir, 'weights.bin'));
    const refusal = `${join(dir, 'weights.bin')} is damaged`;
    await expect(Estimator.load(dir)).rejects.toThrow(refusal);
    await expect(Estimator.fromModel({ model: modelOf(3) }).warmStart(dir)).rejects.toThrow(refusal);
    await expect(readLayersModel(join(dir, 'model.json'))).rejects.toThrow(refusal);
  });

  test('and a new save mends it', async () => {
    const dir = await saved();
    writeFileSync(join(dir, 'shardfit.json'), '{');
    await Estimator.fromModel({ model: modelOf(2) }).save(dir);
    expect(await loadedWeights(dir)).toEqual(weightsOf(modelOf(2)));
  });
});

test('a load that is given model.json asks for the folder', async () => {
  await expect(Estimator.load(join(await saved(), 'model.json'))).rejects.toThrow('Give the folder');
});

test('a plain tfjs model loads, also beside a job file named shardfit.json', async () => {
  const dir = await saved();
  rmSync(join(dir, 'shardfit.json'));
  expect(weightsOf(await readLayersModel(join(dir, 'model.json')))).toEqual(weightsOf(modelOf(1)));
  writeFileSync(join(dir, 'shardfit.json'), '{ "version": 1, "model": "model.json" }');
  expect((await Estimator.fromModel({ model: modelOf(2) }).warmStart(dir)).loaded).toHaveLength(4);
});

test('line ends that Git has changed are no damage', async () => {
  const dir = await saved();
  for (const name of ['model.json', 'shardfit.json'])
    writeFileSync(join(dir, name), readFileSync(join(dir, name), 'utf8').replaceAll('\n', '\r\n'));
  expect(await loadedWeights(dir)).toEqual(weightsOf(modelOf(1)));
});

describe('NaN', () => {
  test('is refused in a model without checksums', async () => {
    const dir = fixture('estimator-v1/saved');
    const path = join(dir, 'weights.bin');
    const bytes = readFileSync(path);
    writeFileSync(path, bytes.fill(255, bytes.length - 4));
    const refusal = `${path}: the weight "head/bias" holds NaN`;
    await expect(Estimator.load(dir)).rejects.toThrow(refusal);
    rmSync(join(dir, 'shardfit.json'));
    await expect(readLayersModel(join(dir, 'model.json'))).rejects.toThrow(refusal);
  });

  test('is refused in half-precision weights, which otherwise load', async () => {
    const dir = await saved();
    const json = JSON.parse(readFileSync(join(dir, 'model.json'), 'utf8'));
    for (const spec of json.weightsManifest[0].weights) spec.quantization = { dtype: 'float16' };
    writeFileSync(join(dir, 'half.json'), JSON.stringify(json));
    const ones = new Uint16Array(weightsOf(modelOf(1)).length).fill(0x3c00);
    writeFileSync(join(dir, 'weights.bin'), ones);
    expect(new Set(weightsOf(await readLayersModel(join(dir, 'half.json'))))).toEqual(new Set([1]));
    writeFileSync(join(dir, 'weights.bin'), ones.with(0, 0x7e00));
    await expect(readLayersModel(join(dir, 'half.json'))).rejects.toThrow('"hidden/kernel" holds NaN');
  });

  test('is not saved over a sound model', async () => {
    const [dir, model] = [await saved(), modelOf(2)];
    model.weights[1].write(tf.tensor([0, Number.NaN]));
    await expect(Estimator.fromModel({ model }).save(dir)).rejects.toThrow('"hidden/bias" holds NaN');
    expect(await loadedWeights(dir)).toEqual(weightsOf(modelOf(1)));
  });
});

test('saves that overlap take turns, and a load meanwhile finds a whole model', async () => {
  const models = [1, 2, 3, 4].map((seed) => modelOf(seed, seed));
  const dir = await saved(models[0]);
  let isSaving = true;
  const saving = Promise.all(
    models.map(async (model) => {
      for (let round = 0; round < 3; round++) await Estimator.fromModel({ model }).save(dir);
    }),
  ).finally(() => {
    isSaving = false;
  });
  do expect(models.map(weightsOf)).toContainEqual(await loadedWeights(dir));
  while (isSaving);
  await saving;
  expect(readdirSync(dir)).toEqual(FILES);
});

test('the best score is saved with its model, and goes with it', async () => {
  const [modelDir, bestDir] = [folder(), folder()];
  const data = await XShards.from(makeRows(8), { cluster: await clusterOf(1) });
  const estimator = Estimator.fromModel({ model: modelOf(1), loss: LOSS, modelDir });
  await estimator.fit(data, QUIET);
  const verdict = async () => {
    for await (const { best } of estimator.evaluateContinuously(data, { bestDir })) return best;
  };
  expect([await verdict(), await verdict()]).toEqual([true, false]);
  const record = join(bestDir, 'best.json');
  await whileChanged(record, flipped(30, 1), () => expect(Estimator.load(bestDir)).rejects.toThrow(record));
  rmSync(record);
  expect(await loadedWeights(bestDir)).toEqual(weightsOf(estimator.getModel()));
  expect(await verdict()).toBe(true);
  await estimator.save(bestDir);
  expect(readdirSync(bestDir)).toEqual(FILES);
});

test('a manifest cannot make a load read, or a save remove, what is outside its folder', async () => {
  const [root, mine] = [folder(), Buffer.from('mine')];
  const dir = join(root, 'model');
  cpSync(await saved(), dir, { recursive: true });
  writeFileSync(join(root, 'thesis.txt'), mine);
  writeFileSync(join(dir, 'shardfit.json'), encodeManifest({}, { '../thesis.txt': mine }).text);
  await expect(Estimator.load(dir)).rejects.toThrow('no file of its folder');
  await Estimator.fromModel({ model: modelOf(2) }).save(dir);
  expect(existsSync(join(root, 'thesis.txt'))).toBe(true);
});

test.each(['saved', 'killed'])('the folder %s in format version 2 opens', async (name) => {
  expect(await loadedWeights(fixture(`estimator-v2/${name}`))).toEqual(weightsOf(modelOf(2, 3)));
});
