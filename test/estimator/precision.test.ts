import * as tf from '@tensorflow/tfjs';
import { Estimator, XShards } from 'shardfit';
import { afterEach, expect, test, vi } from 'vitest';
import { realBfloat16 } from '../backends/native/pairs.ts';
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

function fresh(options = {}) {
  const model = classifier({ units: 16, between: [tf.layers.dense({ name: 'wide', units: 17 })] });
  return Estimator.fromModel({ model, loss: LOSS, optimizer: 'sgd', seed: 1, ...options });
}
const explained = (estimator: Estimator) => estimator.explain({ print: false });
const shards = async () => XShards.from(makeRows(100), { cluster: await clusterOf(2) });

afterEach(() => vi.restoreAllMocks());

test.each([
  ...(realBfloat16 ? [] : [['native', 'the processor lacks AVX-512 BF16']]),
  ['onnx', 'only the native back end has bfloat16'],
])('without bfloat16, the %s back end trains in float32 and says so once', async (backend, reason) => {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  const data = await shards();
  const [asked, plain] = [fresh({ backend, precision: 'bfloat16' }), fresh({ backend })];
  for (const estimator of [asked, asked, plain, plain]) await estimator.fit(data, QUIET);
  await asked.evaluate(data, COLUMNS);
  expect(warn.mock.calls).toEqual([[`shardfit: training in float32 instead of bfloat16: ${reason}.`]]);
  expect(weightsOf(asked.getModel())).toEqual(weightsOf(plain.getModel()));
  expect(await explained(asked)).toContain(`\nPrecision: float32 (${reason})\n`);
  expect(await explained(plain)).toContain('\nPrecision: float32\n');
});

test.runIf(realBfloat16)('with the instructions, it trains in bfloat16 and scores in float32', async () => {
  const warn = vi.spyOn(console, 'warn');
  const data = await shards();
  const [asked, plain] = [fresh({ precision: 'bfloat16' }), fresh()];
  expect(await asked.evaluate(data, COLUMNS)).toEqual(await plain.evaluate(data, COLUMNS));
  for (const estimator of [asked, plain]) await estimator.fit(data, QUIET);
  const gap = largestGap(weightsOf(asked.getModel()), weightsOf(plain.getModel()));
  expect(gap).toBeGreaterThan(0);
  expect(gap).toBeLessThan(1e-3);
  expect(await explained(asked)).toMatch(/\nPrecision: bfloat16\n.*bfloat16 product/s);
  expect(warn).not.toHaveBeenCalled();
});

test('the precision is checked, is not saved, and can be given to load', async () => {
  expect(() => fresh({ precision: 'float16' })).toThrow(/precision/);
  const dir = folder();
  await fresh({ precision: 'bfloat16' }).save(dir);
  expect(await explained(await Estimator.load(dir))).toContain('\nPrecision: float32\n');
  const eager = await Estimator.load(dir, { precision: 'bfloat16', engine: 'tfjs' });
  expect(await explained(eager)).toContain('Precision: float32 (only the native back end has bfloat16)');
});
