import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { loadPredictor } from '../../src/serve/index.ts';
import { launch, resultOf, shardfit, withSample } from './command.ts';

const folder = withSample(withSample(mkdtempSync(join(tmpdir(), 'shardfit-command-')), 'penguins.csv'), 'diamonds.csv');
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const read = (name: string) => readFileSync(join(folder, name), 'utf8');
const rowsOf = (name: string) =>
  read(name)
    .trimEnd()
    .split(/\r?\n/)
    .map((line) => line.split(','));
const write = (name: string, rows: unknown[][]) => writeFileSync(join(folder, name), `${rows.join('\n')}\n`);
const [header, ...penguins] = rowsOf('penguins.csv');

let trained: Awaited<ReturnType<typeof shardfit>>;
beforeAll(async () => {
  write('tagged.csv', [['id', 'planet', ...header], ...penguins.map((row, index) => [index, 'Earth', ...row])]);
  trained = await shardfit(folder, 'train tagged.csv --label species --out species');
});

test('train tells what it inferred, and beats the baseline on rows with missing values', () => {
  expect(trained.stderr).toMatch(/^Task +classification of "species" into 3 classes: Adelie, Chinstrap, Gentoo\n/);
  expect(trained.stderr).toMatch(/Ignored +"id" \(an id.*\nIgnored +"planet" \(a constant\)/);
  expect(trained.stdout).toMatch(/model +baseline\n +accuracy +\S+ +0\.4\d+\n.*always answers "Adelie"/s);
  expect(trained.code).toBe(0);
  expect(JSON.parse(read('species/result.json')).accuracy).toBeGreaterThanOrEqual(0.92);
  expect(read('species/summaries/report.html')).toMatch(/Confusion matrix.*Chinstrap/s);
  expect(parse(read('species/job.resolved.yaml'))).toMatchObject({ version: 1, features: { task: 'classification' } });
});

test('predict keeps every row in order, whatever the columns, and agrees with evaluate', async () => {
  const shuffled = [header, ...penguins].map((row, index) => [index || 'row', ...row.slice(1).reverse()]);
  shuffled[1][6] = 'Atlantis';
  write('new.csv', shuffled);
  expect(await resultOf(folder, 'predict species new.csv --out scored.csv --executors 2')).toMatchObject({ rows: 344 });
  const [names, ...scored] = rowsOf('scored.csv');
  const added = ['predictedLabel', 'prediction_Adelie', 'prediction_Chinstrap', 'prediction_Gentoo'];
  expect(names).toEqual([...shuffled[0], ...added]);
  expect(scored.map((row) => [Number(row[0]), row[6]])).toEqual(shuffled.slice(1).map((row) => [row[0], row[6]]));
  for (const row of scored) {
    const shares = row.slice(8).map(Number);
    expect(`prediction_${row[7]}`).toBe(added[1 + shares.indexOf(Math.max(...shares))]);
  }

  write(
    'labelled.csv',
    shuffled.map((row, index) => [...row, [header, ...penguins][index][0]]),
  );
  const right = scored.filter((row, index) => row[7] === penguins[index][0]).length;
  const evaluated = await resultOf(folder, 'evaluate species labelled.csv');
  expect(evaluated).toMatchObject({ rows: 344, accuracy: right / 344, baseline: { accuracy: 152 / 344 } });
});

test('predict replaces the predictions in a file that was scored before', async () => {
  await resultOf(folder, 'predict species penguins.csv --out once.csv');
  const { stderr } = await shardfit(folder, 'predict species once.csv --out twice.csv');
  expect(stderr).toMatch(/^Replaced the input's predictedLabel, prediction_Adelie/);
  expect(read('twice.csv')).toBe(read('once.csv'));
});

test('categories keep their spelling in a file where all of them look like numbers', async () => {
  const kinds = [
    ['250.10', '1.0'],
    ['250.1', '2.0'],
    ['V45', 'other'],
  ];
  write('codes.csv', [['code', 'grade'], ...Array.from({ length: 150 }, (_, row) => kinds[row % 3])]);
  write('numeric.csv', [['code', 'grade'], ...kinds.slice(0, 2)]);
  const line = 'train codes.csv --label grade --validation numeric.csv --epochs 20 --out codes --json';
  const { stdout, stderr } = await shardfit(folder, line);
  expect(stderr).toMatch(/^\S*codes.csv, line 4: "V45".*As flags: --null-values, --dtype/);
  expect(JSON.parse(stdout).accuracy).toBe(1);
  await resultOf(folder, 'predict codes numeric.csv --out graded.csv');
  expect(
    rowsOf('graded.csv')
      .slice(1)
      .map((row) => row.slice(0, 3)),
  ).toEqual([
    ['250.10', '1.0', '1.0'],
    ['250.1', '2.0', '2.0'],
  ]);
});

test('a quantity is scored and predicted in its own units, from files that have no header', async () => {
  write('bare.csv', penguins);
  const line = `train bare.csv --names ${header} --label body_mass_g --out mass --epochs 30 --quiet --json`;
  const { stdout, stderr } = await shardfit(folder, line);
  expect(stderr).toBe('Left out 2 rows in which "body_mass_g" is missing.\n');
  const { task, rmse, baseline } = JSON.parse(stdout);
  expect([task, rmse > 200, rmse < 400, baseline.rmse > 600]).toEqual(['regression', true, true, true]);
  expect(read('mass/summaries/report.html')).toContain('predicted body_mass_g');

  write(
    'unweighed.csv',
    penguins.map((row) => row.toSpliced(5, 1)),
  );
  await resultOf(folder, 'predict mass unweighed.csv --out weighed.csv');
  const grams = rowsOf('weighed.csv')
    .slice(1)
    .map((row) => Number(row.at(-1)));
  expect(grams.reduce((sum, value) => sum + value) / 344 / 4200).toBeCloseTo(1, 1);
});

test('a job stopped with Ctrl-C and resumed gives the undisturbed result', async () => {
  cpSync(new URL('../fixtures/job-v1/job.yaml', import.meta.url), join(folder, 'job.yaml'));
  const line = 'train --config job.yaml --epochs 60 --patience 0';
  const undisturbed = await resultOf(folder, `${line} --out straight`);

  const { child, said, done } = launch(folder, line);
  await said(/Epoch 2\//);
  child.kill('SIGINT');
  expect(await done).toMatchObject({ code: 130, stdout: '', stderr: expect.stringContaining('--resume --out') });
  expect(await resultOf(folder, 'train --resume --out run')).toEqual(undisturbed);
  expect(readFileSync(join(folder, 'run/weights.bin'))).toEqual(readFileSync(join(folder, 'straight/weights.bin')));
});

test('a run that was stored in version 1 goes on to the result of an undisturbed one', async () => {
  const here = withSample(mkdtempSync(join(folder, 'stored-')), 'penguins.csv');
  cpSync(new URL('../fixtures/job-v1', import.meta.url), here, { recursive: true });
  const stored = await resultOf(here, 'evaluate stored penguins.csv');
  expect(stored.accuracy).toBeGreaterThan(0.9);
  const resumed = await resultOf(here, 'train --resume --out stored --epochs 4');
  const straight = await resultOf(here, 'train --config job.yaml --epochs 4 --patience 0');
  expect(resumed.loss).toBeCloseTo(straight.loss, 4);
});

test('a stored run of the default model scores, serves and resumes as when it was written', async () => {
  const here = withSample(mkdtempSync(join(folder, 'stored-')), 'penguins.csv');
  cpSync(new URL('../fixtures/default-run-v1', import.meta.url), join(here, 'run'), { recursive: true });
  expect(await resultOf(here, 'evaluate run penguins.csv')).toMatchObject({
    loss: expect.closeTo(0.619004, 4),
    threshold: expect.closeTo(0.509973, 5),
  });
  const predictor = await loadPredictor(join(here, 'run'));
  expect(await predictor.predict({ island: 'Dream', body_mass_g: 3500, culmen_depth_mm: 17 })).toEqual({
    prediction: expect.closeTo(0.445319, 5),
    predictedLabel: 'FEMALE',
  });
  await predictor.close();
  // The loss of an undisturbed run of four epochs. It depends on the folds and on the stored average.
  expect((await resultOf(here, 'train --resume --out run --epochs 4')).loss).toBeCloseTo(0.486254, 3);
});

test('a job trains a model from a module on executors that are started by hand', async () => {
  const source = `export default ({ tf, encoder }) => tf.sequential({
      layers: [tf.layers.dense({ inputShape: [encoder.featureCount], units: 1, activation: 'sigmoid' })],
    });`;
  writeFileSync(join(folder, 'linear.mjs'), source);
  writeFileSync(
    join(folder, 'listen.yaml'),
    'model: linear.mjs\ncluster: { listen: { host: 127.0.0.1 } }\ntraining: { backend: onnx, precision: float32 }\n',
  );
  const env = { SHARDFIT_TOKEN: 'a secret of the test alone' };
  const flags = '--label sex --out sex --epochs 15 --learning-rate 0.05 --json';
  const driver = launch(folder, `train penguins.csv --config listen.yaml ${flags}`, { env });
  onTestFinished(() => void driver.child.kill());
  const [, url] = await driver.said(/shardfit executor --driver (\S+)\n/);
  const executor = launch(folder, `executor --driver ${url}`, { env });
  const { stdout, stderr } = await driver.done;
  expect(stderr).toMatch(/Model +dense 1,/);
  expect(JSON.parse(stdout)).toMatchObject({ auc: expect.toSatisfy((auc) => auc > 0.85), baseline: { auc: 0.5 } });
  expect((await executor.done).code).toBe(0);
});

test('export writes a model that ONNX Runtime runs', async () => {
  const { inputs, outputs, featureNames } = await resultOf(folder, 'export species --onnx species.onnx');
  const { InferenceSession, Tensor } = (await import('onnxruntime-node')).default;
  const session = await InferenceSession.create(join(folder, 'species.onnx'));
  const zeros = (width) => new Tensor(new Float32Array(width), [1, width]);
  expect(inputs).toEqual(['features', 'bins']);
  // Each of the four measurements has bins.
  const feeds = { features: zeros(featureNames.length), bins: zeros(4) };
  const shares = (await session.run(feeds))[outputs[0]].data as Float32Array;
  expect([shares.length, shares[0] + shares[1] + shares[2]]).toEqual([3, expect.closeTo(1)]);
});

test("export --include-encoder writes one that takes the table's columns", async () => {
  const { inputs, outputs } = await resultOf(folder, 'export species --onnx raw.onnx --include-encoder');
  const gentoo = {
    island: 'Biscoe',
    culmen_length_mm: 50,
    culmen_depth_mm: 15,
    flipper_length_mm: 222,
    body_mass_g: 5500,
    sex: 'MALE',
  };
  expect([inputs.toSorted(), outputs]).toEqual([Object.keys(gentoo).sort(), ['prediction', 'predictedLabel']]);
  const { InferenceSession, Tensor } = (await import('onnxruntime-node')).default;
  const session = await InferenceSession.create(join(folder, 'raw.onnx'));
  const feeds = Object.entries(gentoo).map(([name, value]) => [
    name,
    new Tensor(typeof value === 'string' ? 'string' : 'float64', [value]),
  ]);
  expect((await session.run(Object.fromEntries(feeds))).predictedLabel.data).toEqual(['Gentoo']);
});

test('inspect gives types, missing values and summaries', async () => {
  const { rows, columns } = await resultOf(folder, 'inspect penguins.csv');
  expect(rows).toBe(344);
  expect(columns[0]).toMatchObject({ name: 'species', type: 'string', nulls: 0, distinct: 3 });
  expect(columns[0].commonest[0]).toEqual({ value: 'Adelie', count: 152 });
  expect(columns[5]).toMatchObject({ nulls: 2, min: 2700, max: 6300, mean: expect.closeTo(4201.75) });
});

test.each([
  ['trian x.csv', 'Did you mean train?'],
  ['train penguins.csv --out a --label specis', '--label: .*"specis".*species'],
  ['train penguins.csv --out a --label island --task regression', '(?<=^shardfit: )column "island" holds text'],
  ['train penguins.csv --out a --label species --loss hige', '--loss: .*Did you mean "hinge"'],
  ['train absent.csv --out a --label y', 'absent.csv'],
  ['train penguins.csv --out a --label sex --epochs many', '--epochs.*must be a number'],
  ['train penguins.csv --out species --label sex', 'holds an earlier run.*--overwrite'],
  ['evaluate penguins.csv species', 'is a file'],
  ['export species --onnx penguins.csv', 'penguins.csv exists'],
])('"%s" gets one line and exit code 2', async (line, message) => {
  const { code, stdout, stderr } = await shardfit(folder, line);
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(new RegExp(`^shardfit: .*${message}.*\n$`));
  expect(existsSync(join(folder, 'a'))).toBe(false);
});

test('training that diverges ends with exit code 1', async () => {
  const line = 'train penguins.csv --label culmen_depth_mm --out wild --optimizer sgd --learning-rate 1000 --quiet';
  expect(await shardfit(folder, line)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/The loss became.*\n$/),
  });
});

test('help has examples, and loads none of the library', async () => {
  const hooks = 'export const load = (url, context, next) => (process._rawDebug(url), next(url, context));';
  writeFileSync(join(folder, 'hooks.mjs'), hooks);
  const nodeArgs = ['--no-warnings', '--loader', pathToFileURL(join(folder, 'hooks.mjs')).href];
  const { code, stdout, stderr } = await launch(folder, 'train --help', { nodeArgs }).done;
  expect([code, stdout]).toEqual([0, expect.stringContaining('Examples:\n  shardfit train ')]);
  const loaded = stderr.split('\n').filter((url) => url.startsWith('file:'));
  expect(loaded.length).toBeGreaterThan(0);
  expect(loaded.filter((url) => !/\/src\/(cli\/\w+|wording\/options)\.js$|\/commander\//.test(url))).toEqual([]);
});

test('the defaults learn the cut of diamonds', async () => {
  const { accuracy, baseline } = await resultOf(folder, 'train diamonds.csv --label cut --out cut --epochs 12');
  expect(accuracy).toBeGreaterThanOrEqual(0.76);
  expect(baseline.accuracy).toBeCloseTo(0.4);
});
