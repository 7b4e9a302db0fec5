import * as tf from '@tensorflow/tfjs';
import { Estimator, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import { ALL_APART, pretendHosts, SHARES_MEMORY } from '../training/hosts.ts';
import {
  COLUMNS,
  classifier,
  LOSS,
  largestGap,
  makeRows,
  QUIET,
  useClusters,
  useFolders,
  weightsOf,
} from './support.ts';

const clusterOf = useClusters();
const folder = useFolders();
const NATIVE = /^Back end: native \(AVX(2|-512)\)$/m;

const fresh = (options = {}) =>
  Estimator.fromModel({ model: classifier(), loss: LOSS, optimizer: 'sgd', seed: 1, ...options });
const explained = (estimator: Estimator, options = {}) => estimator.explain({ print: false, ...options });
const dataOn = async (executors: number) => XShards.from(makeRows(100), { cluster: await clusterOf(executors) });

test.runIf(SHARES_MEMORY)('both back ends train and score alike, and explain names the one that ran', async () => {
  const data = await dataOn(2);
  const [native, onnx] = [fresh({ backend: 'native' }), fresh({ backend: 'onnx' })];
  for (const estimator of [native, onnx]) await estimator.fit(data, QUIET);
  expect(largestGap(weightsOf(native.getModel()), weightsOf(onnx.getModel()))).toBeLessThan(1e-5);
  expect((await native.evaluate(data, COLUMNS)).loss).toBeCloseTo((await onnx.evaluate(data, COLUMNS)).loss, 5);
  expect(await explained(native)).toMatch(NATIVE);
  expect(await explained(native)).toMatch(/^Shared memory: yes\n.* a step: 0 \([\d,]+ over sockets\)$/m);
  expect(await explained(onnx)).toMatch(/^Back end: ONNX Runtime.*Shared memory: no/ms);
  expect(await explained(onnx)).not.toContain('Kernels');
});

test.runIf(SHARES_MEMORY)('explain describes this machine before a fit, and the executors after one', async () => {
  const estimator = fresh();
  expect(await explained(estimator)).toMatch(NATIVE);
  expect(await explained(estimator, { executors: 3 })).toContain('Shared memory: yes');
  await pretendHosts(await clusterOf(2), ALL_APART);
  await estimator.fit(await dataOn(2), QUIET);
  expect(await explained(estimator)).toMatch(/Executors: 2, with one hop.*\nShared memory: no/);
});

test('a back end is refused with the tfjs engine, and never gives way to it', async () => {
  expect(() => fresh({ engine: 'tfjs', backend: 'native' })).toThrow(/backend 'native' runs compiled models/);
  expect(() => fresh({ backend: 'gpu' })).toThrow(/backend/);
  expect(await explained(fresh({ engine: 'tfjs' }))).toContain('Back end: eager tfjs');
  const untraceable = tf.sequential({
    layers: [
      tf.layers.categoryEncoding({ inputShape: [1], numTokens: 3, outputMode: 'oneHot' }),
      tf.layers.dense({ units: 3, activation: 'softmax' }),
    ],
  });
  await expect(explained(fresh({ model: untraceable, backend: 'native' }))).rejects.toThrow(
    /backend: 'native' needs a compiled model/,
  );
});

test('the back end belongs to the machine: it is not saved, and load takes one', async () => {
  const dir = folder();
  await fresh({ backend: 'native' }).save(dir);
  expect(await explained(await Estimator.load(dir, { backend: 'onnx' }))).toContain('Back end: ONNX Runtime');
  expect(await explained(await Estimator.load(dir, { engine: 'tfjs' }))).toContain('Back end: eager tfjs');
});
