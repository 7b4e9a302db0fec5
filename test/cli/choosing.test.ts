import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { uniformSource } from '../../shards/core/random.ts';
import { refuseOtherSearch } from '../../src/cli/commands/tune.ts';
import { jobWith, readSpace } from '../../src/cli/job/space.ts';
import { figure } from '../../src/summary/wording.ts';
import { textOf } from '../summary/report-text.ts';
import { launch, resultOf, shardfit } from './command.ts';

const folder = mkdtempSync(join(tmpdir(), 'shardfit-choosing-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const read = (name: string) => readFileSync(join(folder, name), 'utf8');
function write(name: string, text: string) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const random = uniformSource(5);
const visits = Array.from({ length: 240 }, (_, row) => {
  const [dose, noise, luck] = [0, 1, 2].map((draw) => random(3 * row + draw));
  return { day: row % 12, dose, noise, relapse: dose + 0.4 * luck > 0.95 ? 'yes' : 'no' };
});
write('visits.csv', [Object.keys(visits[0]), ...visits.map(Object.values)].join('\n'));
const JOB = 'data: { train: visits.csv }\nfeatures: { labelCol: relapse }\n';
write('ensemble.yaml', `${JOB}ensemble: { folds: 2, members: 1, units: [8] }\ntraining: { epochs: 8 }\n`);
write('plain.yaml', `${JOB}model: [dense: { units: 4 }]\ntraining: { epochs: 4 }\n`);

describe('a run with --threshold-by', () => {
  let trained: { threshold: number; auc: number; f1: number };
  beforeAll(async () => {
    trained = await resultOf(folder, 'train --config ensemble.yaml --threshold-by f1 --out run');
  });

  test('predicts by its threshold, unless given another', async () => {
    await resultOf(folder, 'predict run visits.csv --out scored.csv');
    const [, ...lines] = read('scored.csv').trim().split(/\r?\n/);
    const scored = lines.map((line) => line.split(',').slice(-2));
    const labelsFrom = (threshold: number) => scored.map(([share]) => (Number(share) >= threshold ? 'yes' : 'no'));
    expect(labelsFrom(trained.threshold)).not.toEqual(labelsFrom(0.5));
    expect(scored.map(([, label]) => label)).toEqual(labelsFrom(trained.threshold));

    const right = labelsFrom(0.1).filter((label, row) => label === visits[row].relapse).length;
    const evaluated = await resultOf(folder, 'evaluate run visits.csv --threshold 0.1');
    expect(evaluated).toMatchObject({ threshold: 0.1, accuracy: right / visits.length });
  });

  test('has a report that names its rows, and draws its curves from held-out predictions too', () => {
    const report = textOf(read('run/summaries/report.html'));
    expect(report).toMatch(/Scores for relapse in visits.csv on 240 rows that were each held out by one fold/);
    expect(report).toContain(`answers "yes" from a probability of ${figure(trained.threshold)}`);
    expect(report).toContain(`f1 ${figure(trained.f1)} baseline`);
    expect(report).toContain(`ROC curve area ${figure(trained.auc)}`);
    expect(report).toMatch(/Importance of columns .*? rows dose /);
  });

  test('has an importance for each column', async () => {
    const { metric, columns } = await resultOf(folder, 'importance run visits.csv --metric auc --repeats 2');
    expect([metric, columns.length, columns[0].column]).toEqual(['auc', 3, 'dose']);
    expect(columns[0].importance).toBeGreaterThan(0.2);
  });
});

test('a run that Ctrl-C stops says so in its report, with the command to go on', async () => {
  const { child, said, done } = launch(folder, 'train --config plain.yaml --epochs 9000 --patience 0 --out stopped');
  await said(/Epoch 2\//);
  child.kill('SIGINT');
  await done;
  expect(textOf(read('stopped/summaries/report.html'))).toMatch(
    /Stopped at epoch [\d,]+ of 9,000.*shardfit train --resume --out \S*stopped/,
  );
});

test('cross-validate gives each fold the same mix of classes', async () => {
  const { folds, mean, baseline } = await resultOf(folder, 'cross-validate --config ensemble.yaml --folds 2');
  expect(folds.map(({ rows }) => rows)).toEqual([120, 120]);
  expect(mean.auc).toBeCloseTo((folds[0].auc + folds[1].auc) / 2, 12);
  expect(mean.auc).toBeGreaterThan(0.8);
  expect(baseline.accuracy).toBeCloseTo(visits.filter(({ relapse }) => relapse === 'no').length / visits.length, 12);
});

test('cross-validate --time-col scores only later spans', async () => {
  const { stdout, stderr } = await shardfit(folder, 'cross-validate --config plain.yaml --folds 2 --time-col day');
  expect(stderr).toMatch(/Fold 1\/2 .* 80 rows\nFold 2\/2 .* 80 rows\n/);
  expect(stdout).toMatch(/each later in "day" than its training rows:\n +mean +deviation +baseline\n +accuracy/);
});

test('tune resumes to the answer of an undisturbed search, and its best job gives that score again', async () => {
  write('space.yaml', 'learningRate: { min: 0.0001, max: 0.3, log: true }\nmodel.0.dense.units: [2, 4]\n');
  const line = 'tune --config plain.yaml --space space.yaml --best-by auc';
  const straight = await resultOf(folder, `${line} --trials 5 --executors 2 --out straight`);
  const complete = straight.trials.filter(({ state }) => state === 'complete');
  expect(straight.best.score).toBe(Math.max(...complete.map(({ score }) => score)));

  const { child, said, done } = launch(folder, `${line} --trials 500 --executors 1 --out search`);
  await said(/Trial 0 /);
  child.kill('SIGINT');
  expect(await done).toMatchObject({ code: 130, stderr: expect.stringContaining('add --resume') });
  const resumed = await resultOf(folder, `${line} --trials 5 --executors 1 --out search --resume`);
  expect(resumed.trials).toEqual(straight.trials);
  expect((await resultOf(folder, 'train --config search/best.yaml --out best')).auc).toBe(straight.best.score);

  await expect(refuseOtherSearch(join(folder, 'search'), {}, false)).rejects.toThrow('holds an earlier search');
  await expect(refuseOtherSearch(join(folder, 'search'), {}, true)).rejects.toThrow('began with another "data"');
});

test("a search does not replace someone else's best.yaml", async () => {
  mkdirSync(join(folder, 'mine'));
  write('mine/best.yaml', JOB);
  await expect(refuseOtherSearch(join(folder, 'mine'), {}, true)).rejects.toThrow('that tune did not write');
});

const base = { job: { out: 'out', data: { train: 'a.csv' }, features: { labelCol: 'y' } }, flags: {} };

test('a parameter reaches any key of a job, and leaves the job that was given', () => {
  const before = structuredClone(base);
  expect(jobWith(base, { 'ensemble.units': [4], 'features.bins': false })).toMatchObject({
    ensemble: { units: [4] },
    features: { labelCol: 'y', bins: false },
  });
  expect(jobWith({ ...base, flags: { hidden: [3] } }, { dropout: 0.5 }).model).toMatchObject([
    { dense: { units: 3 } },
    { dropout: { rate: 0.5 } },
  ]);
  expect(base).toEqual(before);
});

test.each([
  ['ensemble.dropuot: [0.1]', 'Did you mean "dropout"'],
  ['ensemble.dropout: [0.1, 2]', 'with ensemble.dropout 2: '],
  ['training.batchSize: { min: 16, max: 64 }', 'must be a whole number'],
  ['ensemble.dropout: 0.1', 'a list of JSON values'],
  ['features.labelCol: [a, b]', 'must be the same in all trials'],
  ['loss: [hinge]', '--best-by'],
  ['learningRate: [0.1]', 'asks for a plain network'],
])('the space %j is refused with its line', async (text, message) => {
  const path = write('wrong.yaml', `ensemble.members: [2, 4]\n${text}\n`);
  await expect(readSpace(path, base)).rejects.toThrow(new RegExp(`wrong\\.yaml:2:\\d+: .*${message}`));
});

test('a threshold for a quantity is refused before any training', async () => {
  const { code, stderr } = await shardfit(folder, 'train visits.csv --label dose --threshold-by f1 --out none');
  expect([code, existsSync(join(folder, 'none'))]).toEqual([2, false]);
  expect(stderr).toMatch(/^shardfit: --threshold-by: .*"dose" is a quantity/);
});
