import { z } from 'zod';
import { Pipeline } from '../../shards/features/pipeline.ts';
import { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import { onWarningOption } from '../../shards/features/warnings.ts';
import { XShards } from '../../shards/xshards.ts';
import { isTrigger } from '../../triggers/index.ts';
import { BaseCluster } from '../cluster/base-cluster.ts';
import { checkOptions } from '../options/check.ts';
import { targetSchema } from '../summary/target.ts';

function hasMethods(value: unknown, ...names: string[]): boolean {
  return (
    typeof value === 'object' && value !== null && names.every((name) => typeof Reflect.get(value, name) === 'function')
  );
}

/** A missing `await` is the commonest mistake, so a promise gets a message of its own. */
export function instanceOf(accepts: (value: unknown) => boolean, wanted: string): z.ZodType {
  return z.custom(accepts, {
    error: ({ input }) => (input instanceof Promise ? 'it needs an `await`' : `it must be ${wanted}`),
  });
}

const count = z.int().min(1);
const names = z.array(z.string()).min(1);
const columns = z.union(
  [names, z.array(names).min(1)],
  "it must be a list of column names such as ['a', 'b'], or a list of such lists",
);
const cluster = instanceOf((value) => value instanceof BaseCluster, 'a Cluster');
const metrics = z.array(z.unknown());
const loss = z.union([z.string(), z.custom((value) => typeof value === 'function')]);
const lossWeight = z.number().min(0);

export const shards = instanceOf((value) => value instanceof XShards, 'XShards, from readCsv or XShards.from');
export const trigger = instanceOf(isTrigger, 'a trigger such as new MaxEpoch(10)');

export const clippingSchema = z.strictObject({
  clipNorm: z.number().positive().optional(),
  clipValue: z
    .tuple([z.number(), z.number()], 'it must be [min, max]')
    .refine(([min, max]) => min <= max, 'it must be [min, max], with min at most max')
    .optional(),
});

export const estimatorSchema = clippingSchema.extend({
  model: instanceOf((value) => hasMethods(value, 'getLayer', 'save'), 'a model from tf.sequential or tf.model'),
  encoder: instanceOf(
    (value) => value instanceof TabularEncoder || value instanceof Pipeline,
    'the result of TabularEncoder.fit, or a Pipeline',
  ).optional(),
  loss: z
    .union(
      [loss, z.array(loss), z.record(z.string(), loss)],
      'it must be the name of a tfjs loss, a function, or one for each output',
    )
    .optional(),
  lossWeights: z
    .union(
      [z.array(lossWeight), z.record(z.string(), lossWeight)],
      'it must give a number of at least 0 for each output',
    )
    .optional(),
  fromLogits: z.boolean().optional(),
  optimizer: z.unknown().optional(),
  metrics: metrics.optional(),
  modelDir: z.string().min(1).optional(),
  summaryDir: z.union([z.string().min(1), z.literal(false)], 'it must be a path, or false').optional(),
  seed: z.int().min(0).optional(),
  engine: z.enum(['auto', 'compiled', 'tfjs']).optional(),
  backend: z.enum(['auto', 'native', 'onnx']).optional(),
  precision: z.enum(['float32', 'bfloat16']).optional(),
  module: z.union([z.string(), z.instanceof(URL)], 'it must be a path or a file URL').optional(),
  cluster: cluster.optional(),
  onWarning: onWarningOption,
});

const dataSchema = z.strictObject({
  featureCols: columns.optional(),
  labelCols: columns.optional(),
  cluster: cluster.optional(),
  batchSize: count.optional(),
  onWarning: onWarningOption,
});

export const batchSchema = dataSchema.extend({
  batchSizePerExecutor: count.optional(),
  shuffle: z.boolean().optional(),
  sampleWeightCol: z.string().optional(),
  classWeight: z.record(z.string(), z.number().min(0)).optional(),
  microBatches: count.optional(),
  batchStatistics: z.enum(['global', 'local']).optional(),
  wire: z.enum(['float32', 'bfloat16']).optional(),
});

export const fitSchema = batchSchema.extend({
  epochs: count.optional(),
  endTrigger: trigger.optional(),
  maxSeconds: z.number().positive().optional(),
  signal: z.instanceof(AbortSignal).optional(),
  averageEvery: count.optional(),
  metrics: metrics.optional(),
  validationData: shards.optional(),
  validationSplit: z.number().gt(0).lt(1).optional(),
  validationTrigger: trigger.optional(),
  validationBatchSize: count.optional(),
  checkpointTrigger: trigger.optional(),
  keepCheckpoints: count.optional(),
  bestBy: z.string().optional(),
  resume: z.boolean().optional(),
  actions: z
    .array(
      instanceOf(
        (value) => hasMethods(value, 'run') && isTrigger(Reflect.get(value as object, 'when')),
        '{ when, run }, with a trigger and a function',
      ),
    )
    .optional(),
  callbacks: instanceOf(
    (value) => typeof value === 'object' && value !== null,
    'an object such as { onEpochEnd }, or a list of them',
  ).optional(),
  verbose: z.boolean().optional(),
  ui: z
    .union([z.boolean(), z.strictObject({ port: z.int().min(0).max(65535).optional() })], 'it must be true or { port }')
    .optional(),
  target: targetSchema.optional(),
  traceSteps: z.array(count).max(1000).optional(),
  resumeCommand: z.string().optional(),
});

export const reportSchema = z.strictObject({
  data: shards.optional(),
  description: z.string().optional(),
  file: z.string().optional(),
});

export const predictSchema = dataSchema.extend({
  checkpoint: z.union([z.int().min(0), z.literal('best')], "it must be a step number or 'best'").optional(),
});

export const evaluateSchema = predictSchema.extend({ metrics: metrics.optional(), maxBatches: count.optional() });

export const continuousSchema = evaluateSchema.omit({ checkpoint: true }).extend({
  bestDir: z.string().min(1).optional(),
  bestBy: z.string().optional(),
  timeoutSeconds: z.number().positive().optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

export const explainSchema = z.strictObject({
  executors: count.optional(),
  disassemble: z.boolean().optional(),
  print: z.boolean().optional(),
});

export function checkData(subject: string, data: unknown): void {
  checkOptions(subject, z.object({ data: shards }), { data });
}

export const warmStartSchema = evaluateSchema.pick({ checkpoint: true, featureCols: true, labelCols: true });

export const exportOnnxSchema = z.strictObject({ includeEncoder: z.boolean().optional() });

export function checkPath(subject: string, path: unknown): void {
  checkOptions(subject, z.object({ path: z.string().min(1) }), { path });
}
