/** Importing the padding changes tfjs for a whole process, so each check opens the saved model in a new one. */
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Estimator, TabularEncoder, XShards } from 'shardfit';
import { afterAll, beforeAll, expect, test } from 'vitest';
import '../../src/model/causal-padding.ts';
import { resultOf } from '../cli/command.ts';
import { LOSS, makeRows, startScript, useClusters } from './support.ts';

const clusterOf = useClusters();
const folder = mkdtempSync(join(tmpdir(), 'shardfit-causal-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const [dir, modelDir] = [join(folder, 'saved'), join(folder, 'run')];
const rows = makeRows(40).map(({ a, b, c, y }) => ({ a, b, c, kind: ['ash', 'elm', 'oak'][y] }));
let loss: number;

beforeAll(async () => {
  const data = await XShards.from(rows, { cluster: await clusterOf(1) });
  const encoder = await TabularEncoder.fit(data, { labelCol: 'kind' });
  // The dense layer's kernel has the saved shape only if the convolution keeps the length.
  const layers = [
    tf.layers.reshape({ inputShape: [3], targetShape: [3, 1] }),
    tf.layers.conv1d({ filters: 2, kernelSize: 2, padding: 'causal' }),
    tf.layers.flatten(),
    tf.layers.dense({ units: 3, activation: 'softmax' }),
  ];
  const estimator = Estimator.fromModel({ model: tf.sequential({ layers }), encoder, loss: LOSS, modelDir, seed: 1 });
  await estimator.fit(data, { verbose: false });
  await estimator.save(dir);
  ({ loss } = await estimator.evaluate(data));
  writeFileSync(join(folder, 'rows.csv'), `${[Object.keys(rows[0]), ...rows.map(Object.values)].join('\n')}\n`);
});

test.each(['compiled', 'tfjs'])('a program opens a saved causal model on the %s engine', async (engine) => {
  const { messages, stderr } = await startScript('reopen.mjs', { rows, dir, modelDir, engine }).ended;
  const same = expect.closeTo(loss, 5);
  expect(messages, stderr).toEqual([{ loaded: same, warmStarted: same, continuous: same }]);
});

test('every command opens a saved causal model', async () => {
  const run = (line: string) => resultOf(folder, line);
  expect(await run('evaluate saved rows.csv --executors 1')).toMatchObject({ loss: expect.closeTo(loss, 5) });
  expect(await run('predict saved rows.csv --out scored.csv --executors 1')).toMatchObject({ rows: 40 });
  await run('export saved --onnx model.onnx');
  await run('train rows.csv --label kind --model saved/model.json --epochs 1 --out again --executors 1');
  for (const file of ['model.onnx', 'again/model.json']) expect(existsSync(join(folder, file))).toBe(true);
});
