/** Builds a job's estimator, and fills in the defaults that depend on the data. */
import type { Warn } from '../../../shards/features/warnings.ts';
import {
  defaultLoss,
  defaultMetrics,
  ensembleModel,
  ensembleOptimizer,
  lossWeightsFor,
} from '../../estimator/auto/ensemble.ts';
import { batchSizeFor, type EnsembleSettings, maxEpochsFor } from '../../estimator/auto/rules.ts';
import { growingIntervals, keepAverage, stalledTrigger } from '../../estimator/auto/stopping.ts';
import type { Metric } from '../../index.ts';
import { Estimator, Or, type Trigger } from '../../index.ts';
import { closestName } from '../../options/closest-name.ts';
import { JobError, type KeyPath } from '../job/error.ts';
import type { TrainingData } from './data.ts';
import { trainingWithDefaults } from './defaults.ts';
import { type CompleteJob, type JobObjects, objectsOf } from './job.ts';
import { type BuiltModel, buildModel } from './model.ts';

export interface JobEstimator {
  readonly estimator: Estimator;
  /** With every choice filled in. */
  readonly job: CompleteJob;
  readonly objects: JobObjects;
}

export async function estimatorFor(
  given: CompleteJob,
  data: TrainingData,
  options: { readonly modelDir?: string; readonly onWarning: Warn },
): Promise<JobEstimator> {
  const { encoder, ensemble } = data;
  const { thresholdBy } = given.training ?? {};
  if (thresholdBy) requireRowsForThreshold(data);
  const rows = await data.train.count();
  const built: BuiltModel = ensemble
    ? { model: await ensembleModel(encoder, ensemble, given.seed) }
    : await buildModel(given.model ?? [], encoder, given.seed, given.training?.fromLogits);
  const loss = given.loss ?? built.loss ?? built.model.loss;
  const usualLoss = defaultLoss(encoder, built.model.outputs?.[0].shape.at(-1) as number);
  const job = {
    ...given,
    data: data.reading,
    features: { ...given.features, task: encoder.task },
    metrics: given.metrics ?? [...new Set([defaultMetrics(encoder), thresholdBy ?? []].flat())],
    ...(ensemble
      ? { ensemble, training: ensembleTraining(given, rows) }
      : {
          loss: loss === undefined ? usualLoss : given.loss,
          training: trainingWithDefaults(given, rows, data.validation !== undefined),
        }),
  };
  const objects = ensemble ? ensembleObjects(job, ensemble, rows, data.validation !== undefined) : objectsOf(job);
  await refuseUnknownNames(job, objects.metrics);
  const { clipNorm, clipValue, fromLogits, engine, backend, precision } = job.training;
  const lossName = ensemble ? usualLoss : job.loss;
  const estimator = Estimator.fromModel({
    ...built,
    ...options,
    loss: lossName ?? built.loss,
    lossWeights: lossName === 'meanSquaredError' ? lossWeightsFor(encoder) : undefined,
    // On a resume the estimator derives the run's original encoder from this one, as the next resume will.
    encoder: data.fitted,
    optimizer: objects.optimizer,
    metrics: objects.metrics,
    seed: job.seed,
    ...{ clipNorm, clipValue, fromLogits, engine, backend, precision },
  });
  if (ensemble) estimator.trainMembers(data.folds);
  return { estimator, job, objects };
}

/** The library would reject these names too, but could not give their position in the job. */
async function refuseUnknownNames({ loss, training }: CompleteJob, metrics: readonly Metric[]): Promise<void> {
  const { LOSS_NAMES } = await import('../../model/losses.ts');
  const scores = ['loss', ...metrics.map(({ name }) => name)];
  const uses: [KeyPath, string | undefined, string, readonly string[]][] = [
    [['loss'], loss, 'tfjs loss', LOSS_NAMES],
    [['training', 'bestBy'], training?.bestBy, 'validation score', scores],
    [['training', 'target', 'metric'], training?.target?.metric, 'validation score', scores],
  ];
  for (const [path, name, kind, known] of uses) {
    if (name === undefined || known.includes(name)) continue;
    const meant = closestName(name, known);
    const advice = meant ? `Did you mean "${meant}"?` : `Choose from ${known.join(', ')}.`;
    throw new JobError(path, `"${name}" is not a ${kind}. ${advice}`);
  }
}

function requireRowsForThreshold({ encoder: { labelCol, classes }, validation }: TrainingData): void {
  const path = ['training', 'thresholdBy'];
  if (classes.length !== 2) {
    const fact = classes.length === 0 ? 'is a quantity' : `has ${classes.length}`;
    throw new JobError(path, `a threshold decides between two classes, but "${labelCol}" ${fact}. Leave this out.`);
  }
  if (!validation) throw new JobError(path, 'a threshold is found on validation rows. Hold some out, or give a file.');
}

function ensembleTraining({ training = {} }: CompleteJob, rows: number): NonNullable<CompleteJob['training']> {
  const batchSize = training.batchSizePerExecutor === undefined && { batchSize: batchSizeFor(rows) };
  return { ...batchSize, epochs: maxEpochsFor(rows), ...training };
}

/** A `patience` in the job counts epochs, so with one every epoch is validated. */
function ensembleObjects(job: CompleteJob, ensemble: EnsembleSettings, rows: number, validates: boolean): JobObjects {
  const { epochs = 1, patience, keep, bestBy = 'loss', batchSize = batchSizeFor(rows) } = job.training ?? {};
  const plain = objectsOf(job);
  const criterion = { score: bestBy, folds: ensemble.folds };
  const average = keepAverage(Math.ceil(rows / batchSize), validates && keep !== 'last' ? criterion : undefined);
  const objects = { ...plain, optimizer: ensembleOptimizer(ensemble), actions: [average] };
  if (!validates || patience !== undefined) return objects;
  const validationTrigger = growingIntervals(epochs);
  return { ...objects, validationTrigger, endTrigger: new Or(plain.endTrigger as Trigger, stalledTrigger(criterion)) };
}
