import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Estimator, XShards } from 'shardfit';
import { expect, onTestFinished, test } from 'vitest';
import { classifier, LOSS, makeRows, QUIET, useClusters } from '../estimator/support.ts';
import { condaEnvironment } from '../interop/conda.ts';
import { end, epoch, lossAt, recorded, start, steps } from '../summary/fit-events.ts';
import { scratch } from '../summary/scratch.ts';

// TensorBoard 2.20 imports pkg_resources, which later setuptools no longer has.
const prefix = condaEnvironment('tensorboard', ['tensorboard=2.20', 'setuptools<81']);
const clusterOf = useClusters();
const patiently = { timeout: 60_000, interval: 250 };

async function tensorBoard(logdir: string, fast: boolean) {
  const args = ['--logdir', logdir, '--host', '127.0.0.1', '--port', '0', `--load_fast=${fast}`];
  const child = spawn(join(prefix, 'bin/tensorboard'), args, { stdio: ['ignore', 'ignore', 'pipe'] });
  onTestFinished(() => void child.kill());
  let said = '';
  for await (const line of createInterface(child.stderr)) {
    said += `${line}\n`;
    const url = /^TensorBoard .* at (http\S+)/.exec(line)?.[1];
    if (!url) continue;
    child.stderr.resume();
    const get = async (path: string, query: Record<string, string>) =>
      (await fetch(`${url}data/plugin/${path}?${new URLSearchParams(query)}`)).json();
    const scalars = async (run: string, tag: string) =>
      (await get('scalars/scalars', { run, tag })).map(([, step, value]) => [step, value]);
    return { get, scalars };
  }
  throw new Error(`TensorBoard did not start:\n${said}`);
}

test.each([true, false])('TensorBoard shows a resumed run once, with hyperparameters (load_fast=%s)', async (fast) => {
  const logdir = scratch();
  const folder = join(logdir, 'run');
  const hyperparameters = { optimizer: 'Adam', learningRate: 0.001, shuffle: false, seed: 0 };
  const abandoned = steps(10, 25, { losses: new Float64Array(15).fill(9) });
  await recorded([start({ hyperparameters }), ...epoch(1), abandoned], { folder });
  const sparsity = { kind: 'scalar', iteration: 30, tag: 'sparsity', value: 0 } as const;
  const resumed = start({ hyperparameters, iteration: 10, epoch: 1 });
  await recorded([resumed, ...epoch(2), ...epoch(3), sparsity, end(30)], { folder });

  const { get, scalars } = await tensorBoard(logdir, fast);
  const losses = Array.from({ length: 30 }, (_, index) => [index + 1, lossAt(index + 1)]);
  await expect.poll(() => scalars('run/train', 'loss'), patiently).toEqual(losses);
  await expect.poll(() => scalars('run/train', 'sparsity'), patiently).toEqual([[30, 0]]);
  await expect
    .poll(() => scalars('run/validation', 'accuracy'), patiently)
    .toEqual([1, 2, 3].map((number) => [number * 10, Math.fround(number / 10)]));

  const allowedStatuses = ['STATUS_UNKNOWN', 'STATUS_SUCCESS', 'STATUS_FAILURE', 'STATUS_RUNNING'];
  const request = JSON.stringify({ allowedStatuses, startIndex: 0, sliceSize: 10 });
  const { sessionGroups } = await get('hparams/session_groups', { request });
  expect(sessionGroups).toHaveLength(1);
  expect(sessionGroups[0].hparams).toEqual(hyperparameters);
  expect(sessionGroups[0].metricValues).toContainEqual(
    expect.objectContaining({ name: { group: 'validation', tag: 'accuracy' }, value: Math.fround(0.3) }),
  );
});

test("TensorBoard reports the values of a real fit's history", async () => {
  const modelDir = scratch();
  const data = await XShards.from(makeRows(200), { cluster: await clusterOf(2) });
  const estimator = Estimator.fromModel({ model: classifier(), loss: LOSS, metrics: ['accuracy'], modelDir });
  const { epochs } = await estimator.fit(data, { ...QUIET, epochs: 4, validationSplit: 0.2 });

  const { scalars } = await tensorBoard(modelDir, true);
  const shown = (run: string, tag: string) => expect.poll(() => scalars(`summaries/${run}`, tag), patiently);
  const byEpoch = (figure) => epochs.map((record) => [record.iteration, Math.fround(figure(record))]);
  await shown('train', 'epoch/loss').toEqual(byEpoch(({ loss }) => loss));
  await shown('validation', 'loss').toEqual(byEpoch(({ validation }) => validation.loss));
  await shown('validation', 'accuracy').toEqual(byEpoch(({ validation }) => validation.accuracy));
  for (const tag of ['loss', 'learningRate', 'throughput', 'gradientNorm']) {
    const points = estimator.getTrainSummary(tag);
    await shown('train', tag).toEqual(points.map(({ iteration, value }) => [iteration, Math.fround(value)]));
  }
});
