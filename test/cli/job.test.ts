import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { jobJsonSchema } from '../../src/cli/job/json-schema.ts';
import { JobSources } from '../../src/cli/job/sources.ts';
import { completeJob, objectsOf, validateJob } from '../../src/cli/training/job.ts';
import { scratch } from '../summary/scratch.ts';

const fixture = fileURLToPath(new URL('../fixtures/job-v1/job.yaml', import.meta.url));
const BASE = 'out: run\ndata: { train: data.csv }\nfeatures: { labelCol: y }\n';

function jobFrom(config: string, flags = {}) {
  return JobSources.use([], { config, ...flags }, async (given) => validateJob(completeJob(given)));
}

function written(text: string | Buffer) {
  const path = join(scratch(), 'job.yaml');
  writeFileSync(path, text);
  return path;
}

test('a job of version 1 becomes the objects that it names, with paths taken from its own folder', async () => {
  const job = await jobFrom(fixture);
  const { optimizer, metrics, endTrigger, checkpointTrigger, actions } = objectsOf(job);
  expect(job.data.train).toBe(join(fixture, '../penguins.csv'));
  expect(optimizer.toJSON()).toMatchObject({ name: 'adamw', learningRate: 0.01, schedule: { name: 'sequence' } });
  expect(metrics.map(({ name }) => name)).toEqual(['accuracy', 'top2']);
  expect(`${endTrigger} ${checkpointTrigger}`).toBe('Or(MaxEpoch(20), MinScore(0.0001, loss)) SeveralIteration(100)');
  expect(actions.map((action) => action.constructor.name)).toEqual(['RecoverFromDivergence', 'ExportBest']);
});

test('flags override the file, and leave the rest of it', async () => {
  const job = await jobFrom(fixture, { epochs: 3, learningRate: 0.5, executors: 1, validation: 'v.csv', label: 'sex' });
  expect(String(objectsOf(job).endTrigger)).toBe('MaxEpoch(3)');
  expect(job.optimizer).toMatchObject({ AdamW: { learningRate: 0.5, groups: [{ match: 'bias' }] } });
  expect(job.features).toMatchObject({ labelCol: 'sex', excludeCols: ['island'] });
  expect([job.cluster, job.data.validationSplit, job.training.batchSize]).toEqual([
    { local: { executors: 1 } },
    undefined,
    16,
  ]);
  await expect(jobFrom(fixture, { batchSize: 0 })).rejects.toThrow(/^--batch-size: .* at least 1/);
  await expect(jobFrom(fixture, { learningRate: -1 })).rejects.toThrow(/^--learning-rate: .* at least 0/);
});

const MISTAKES = [
  ['trainig:\n  epochs: 3', '4:1', 'Did you mean "training"?'],
  ['training:\n  shuffle: true\n  batch_size: 3', '6:3', 'Did you mean "batchSize"?'],
  ['training:\n  epochs: ten', '5:3', '"training.epochs" must be a whole number, at least 1'],
  ['training:\n  precision: float16', '5:3', '"training.precision" must be'],
  ['training:\n  backend: gpu', '5:3', '"training.backend" must be'],
  ['training:\n  batchStatistics: all', '5:3', '"training.batchStatistics" must be'],
  ['optimizer: rmsprob', '4:1', 'Did you mean "RMSprop"?'],
  ['optimizer:\n  SGD:\n    momentum: 2', '6:5', '"momentum" must be a number, at least 0 and below 1'],
  ['optimizer:\n  SGD:\n  momentum: 0.9', '4:1', 'not the keys SGD, momentum'],
  ['schedule:\n  SequentialSchedule:\n    - Warmup: { lenght: 5 }', '6:17', 'Did you mean "length"?'],
  ['triggers:\n  end:\n    Or:\n      - MaxEpoch: 3\n      - MaxTime: soon', '8:9', '"seconds" must be a number'],
  ['actions:\n  - Prune: { sparsity: 80 }', '5:14', '"sparsity" must be a number'],
  ['version: 2', '4:1', 'reads jobs up to version 1, not 2'],
];

test.each([
  ...MISTAKES,
  ['model:\n  - dense:\n      units: 8\n      activaton: relu', '7:7', 'Did you mean "activation"?'],
  ['model:\n  - dropout: { rate: 20 }', '5:16', 'below 1'],
  ['seed: 1\nseed: 2', '5:1', 'not valid YAML'],
  ['triggers:\n  end: &again { Or: [*again] }', '5:\\d+', 'no part may contain itself'],
])('the mistake in %j is told with its place', async (text, place, message) => {
  const error = await jobFrom(written(`${BASE}${text}\n`)).catch((thrown) => thrown);
  expect(error.message).toMatch(new RegExp(`job\\.yaml:${place}: `));
  expect(error.message).toContain(message);
});

test('the JSON Schema accepts a good job and refuses the same mistakes', () => {
  const accepts = new Ajv({ strict: false }).compile(jobJsonSchema());
  accepts(parse(readFileSync(fixture, 'utf8')));
  expect(accepts.errors).toBeNull();
  expect(MISTAKES.filter(([text]) => accepts(parse(BASE + text)))).toEqual([]);
});

test('a job as editors save it reads the same', async () => {
  const job = await jobFrom(
    written(`\uFEFF---\r\n${BASE.replace('y }', '8 }').replaceAll('\n', '\r\n')}actions:\r\n# - Prune\r\n`),
  );
  expect([job.features.labelCol, job.actions]).toEqual(['8', undefined]);
  await expect(jobFrom(written(Buffer.from(`\uFEFF${BASE}`, 'utf16le')))).rejects.toThrow('Save it as UTF-8');
  await expect(jobFrom(written('a,b\n1,2\n'))).rejects.toThrow('holds no job');
  await expect(jobFrom(written('#'.repeat(300_000)))).rejects.toThrow('larger than a job file may be');
});
