/** The keys of a job. Those that are options of the library take the library's own schemas. */
import { z } from 'zod';
import { encoderOptions } from '../../../shards/features/tabular-encoder.ts';
import { csvOptions } from '../../../shards/readers/csv/read-csv.ts';
import { conditionsOf } from '../../../shards/readers/folders/where.ts';
import { ensembleSchema } from '../../estimator/auto/rules.ts';
import { estimatorSchema, fitSchema } from '../../estimator/schemas.ts';
import { explainIssue, pathOfIssue } from '../../options/check.ts';
import { JobError } from './error.ts';

export const JOB_VERSION = 1;

/** Written as `Name`, or as `{ Name: options }`. The valid names are in `catalogue.ts`. */
export type PartSpec = string | Readonly<Record<string, unknown>>;

const part = (): z.ZodType<PartSpec> =>
  z.union([z.string(), z.record(z.string(), z.unknown())], 'write a name, or a name with its options below it');

export const PARTS = {
  layer: part(),
  metric: part(),
  optimizer: part(),
  schedule: part(),
  trigger: part(),
  action: part(),
  cluster: part(),
};

const path = z.string().min(1);
const paths = z.union([path, z.array(path).min(1)], 'it must be a path, or a list of them');
// YAML reads the column 0 or the marker -999 as a number.
const text = z.union([z.string(), z.number().transform(String)], 'it must be text');
const texts = z.array(text);

const { cluster: _cluster, verbose: _verbose, onWarning: _onWarning, like: _like, ...reading } = csvOptions.shape;

const data = z.strictObject({
  train: paths.describe('Files, folders or patterns, relative to this file.'),
  validation: paths.describe('Rows to validate on.'),
  validationSplit: z.number().min(0).lt(1).describe('Or the share of rows to hold out; 0 holds out none.'),
  ...reading,
  names: texts,
  nullValues: texts,
  where: conditionsOf(z.union([z.string(), z.number(), z.boolean()])).describe(
    'Train only on the folders whose columns have a value, one of a list, or one from min to max.',
  ),
});

const features = z.strictObject({
  labelCol: text.describe('The column to predict.'),
  task: encoderOptions.shape.task,
  featureCols: texts.min(1).describe('Default: every other column, but for ids, constants and empty ones.'),
  excludeCols: texts,
  categoricalCols: texts.describe('Columns of numbers that are codes.'),
  embed: encoderOptions.shape.embed.unwrap().describe('Embed these columns, or with true those of many categories.'),
  maxCategories: encoderOptions.shape.maxCategories.unwrap(),
  bins: encoderOptions.shape.bins
    .unwrap()
    .describe('Scale numbers by their quartiles, and add their places among bins.'),
  text: encoderOptions.shape.text
    .unwrap()
    .describe('Learn from the words of these columns, or with true of all free text.'),
});

/** The keys of `training` that are passed to `fit` unchanged. */
export const trainingFitOptions = fitSchema.pick({
  batchSize: true,
  batchSizePerExecutor: true,
  validationBatchSize: true,
  shuffle: true,
  sampleWeightCol: true,
  classWeight: true,
  microBatches: true,
  averageEvery: true,
  wire: true,
  batchStatistics: true,
  maxSeconds: true,
  bestBy: true,
  keepCheckpoints: true,
  target: true,
  traceSteps: true,
});

const training = z.strictObject({
  epochs: z.int().min(1).describe('Stop after this many epochs at the latest.'),
  patience: z.int().min(0).describe('Stop after this many validations without gain. 0 never does.'),
  keep: z.enum(['best', 'last', 'average']).describe('Which weights are saved as the model.'),
  thresholdBy: z
    .enum(['f1', 'accuracy', 'matthewsCorrelation'])
    .describe('For two classes: find the decision threshold at which this validation score is best.'),
  ...trainingFitOptions.shape,
  ...estimatorSchema.pick({
    clipNorm: true,
    clipValue: true,
    fromLogits: true,
    engine: true,
    backend: true,
    precision: true,
  }).shape,
});

const triggers = z.strictObject({ end: PARTS.trigger, validation: PARTS.trigger, checkpoint: PARTS.trigger });

export const jobSchema = z
  .strictObject({
    $schema: z.string(),
    version: z.int().min(1).max(JOB_VERSION).describe('The version of this format.'),
    out: path.describe('Where the model, its checkpoints and its report go.'),
    seed: z.int().min(0).describe('Fixes the split, the initial weights and the batches. Default 1.'),
    data: data.partial(),
    features: features.partial(),
    model: z
      .union([z.array(PARTS.layer), path], 'it must be a list of layers, or the path of a model.json or a module')
      .describe('A list of layers, a tfjs model.json, or a module whose default export builds a model.'),
    ensemble: ensembleSchema.partial().describe('Settings of the default model, which a job without a model gets.'),
    loss: z.string().describe('The name of a tfjs loss.'),
    metrics: z.array(PARTS.metric),
    optimizer: PARTS.optimizer,
    schedule: PARTS.schedule,
    training: training.partial(),
    triggers: triggers.partial(),
    actions: z.array(PARTS.action),
    cluster: PARTS.cluster,
  })
  .partial();

export type Job = z.output<typeof jobSchema>;

/** The sections that a later source overrides key by key, not as a whole. */
export const SECTIONS = ['data', 'features', 'ensemble', 'training', 'triggers'] as const;

/** The first key, if any, by which the job asks for a plain network instead of the default ensemble. */
export function plainChoiceIn(job: Job): string | undefined {
  const { model, loss, optimizer, schedule, triggers = {}, actions = [], training = {} } = job;
  const chosen = {
    ...{ model, loss, optimizer, schedule },
    triggers: Object.values(triggers)[0],
    actions: actions[0],
    'training.fromLogits': training.fromLogits || undefined,
    'training.keep': training.keep === 'average' || undefined,
  };
  return Object.entries(chosen).find(([, value]) => value !== undefined)?.[0];
}

export function checkJob(value: unknown): Job {
  const version = (value as Job | undefined)?.version;
  if (typeof version === 'number' && version > JOB_VERSION) {
    throw new JobError(
      ['version'],
      `this shardfit reads jobs up to version ${JOB_VERSION}, not ${version}. Upgrade shardfit.`,
    );
  }
  const job = parseKeys(jobSchema, value);
  const plain = job.ensemble && plainChoiceIn(job);
  if (plain === undefined) return job;
  throw new JobError(
    ['ensemble'],
    `"${plain}" asks for a plain network, so these settings would not apply. Remove one of the two.`,
  );
}

/** Reports an unknown key before any other problem, since a misspelt key often causes the others. */
export function parseKeys<Value>(schema: z.ZodType<Value>, value: unknown): Value {
  const parsed = schema.safeParse(value, { reportInput: true });
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0];
  throw new JobError(pathOfIssue(issue), explainIssue(issue, schema));
}
