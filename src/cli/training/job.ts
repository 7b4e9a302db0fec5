/** Turns a job into the library's objects. Everything that needs no data is validated before any data is read. */
import { bestValidation } from '../../../triggers/index.ts';
import type { Action } from '../../estimator/actions/action.ts';
import { DEFAULT_FEATURES } from '../../estimator/auto/rules.ts';
import { MaxEpoch, type Metric, type Optimizer, Or, type Trigger } from '../../index.ts';
import { actionCatalogue, JOB_METRICS, JOB_OPTIMIZERS, JOB_SCHEDULES, TRIGGERS } from '../job/catalogue.ts';
import { JobError } from '../job/error.ts';
import { JOB_VERSION, type Job, type PartSpec, plainChoiceIn } from '../job/format.ts';
import { makePart, makeParts, withOption } from '../job/part.ts';
import {
  DEFAULT_OPTIMIZER,
  DEFAULT_SCHEDULE,
  DEFAULT_SEED,
  DEFAULT_VALIDATION_SPLIT,
  hiddenLayers,
} from './defaults.ts';
import { layerCatalogue } from './network.ts';

type With<Value, Key extends keyof Value> = Value & Required<Pick<Value, Key>>;

export interface CompleteJob extends With<Job, 'out' | 'seed'> {
  readonly data: With<NonNullable<Job['data']>, 'train'>;
  readonly features: With<NonNullable<Job['features']>, 'labelCol'>;
}

/** Adds the defaults that do not depend on the data. The result has either `ensemble` or a `model`. */
export function completeJob(job: Job): CompleteJob {
  const { out, data = {}, features = {}, model = hiddenLayers() } = job;
  const { train, validation, validationSplit } = data;
  const { labelCol } = features;
  if (train === undefined)
    throw new Error('There is no data. Name a file, as in: shardfit train data.csv --label y --out run');
  if (labelCol === undefined)
    throw new Error(
      'Say which column to predict, with --label or in a job as features.labelCol. "shardfit inspect" lists the columns.',
    );
  if (out === undefined) throw new Error('Say where the model should go, with --out or in a job as "out".');
  if (validation !== undefined && validationSplit !== undefined) {
    throw new JobError(
      ['data', 'validationSplit'],
      'there are validation rows already, so none are held out. Give one of the two.',
    );
  }
  const { ensemble, ...others } = job;
  const common = { version: JOB_VERSION, seed: DEFAULT_SEED, ...others, out };
  if (plainChoiceIn(job) === undefined) {
    return {
      ...common,
      data: { train, ...data },
      features: { labelCol, ...DEFAULT_FEATURES, ...features },
      ensemble: ensemble ?? {},
    };
  }
  return {
    ...common,
    data: { train, ...(validation === undefined && { validationSplit: DEFAULT_VALIDATION_SPLIT }), ...data },
    // A model from elsewhere has the inputs that its author gave it.
    features: { labelCol, embed: typeof model !== 'string', ...features },
    model,
    optimizer: job.optimizer ?? DEFAULT_OPTIMIZER,
    schedule: job.schedule ?? DEFAULT_SCHEDULE,
  };
}

export interface JobObjects {
  readonly optimizer?: Optimizer;
  readonly metrics: Metric[];
  readonly actions: Action[];
  readonly endTrigger?: Trigger;
  readonly validationTrigger?: Trigger;
  readonly checkpointTrigger?: Trigger;
}

export function objectsOf(job: CompleteJob): JobObjects {
  const { triggers = {}, training: { epochs, patience, bestBy } = {} } = job;
  const trigger = (key: keyof typeof triggers): Trigger | undefined =>
    triggers[key] === undefined ? undefined : makePart(TRIGGERS, triggers[key], ['triggers', key]);
  const ends = [trigger('end'), epochs && new MaxEpoch(epochs), patience && withoutGainFor(patience, bestBy)].filter(
    (end) => typeof end === 'object',
  );
  return {
    optimizer: job.optimizer === undefined ? undefined : optimizerOf(job.optimizer, job.schedule ?? DEFAULT_SCHEDULE),
    metrics: makeParts(JOB_METRICS, job.metrics ?? [], ['metrics']),
    actions: makeParts(actionCatalogue(job.out), job.actions ?? [], ['actions']),
    endTrigger: ends.length > 1 ? new Or(...ends) : ends[0],
    validationTrigger: trigger('validation'),
    checkpointTrigger: trigger('checkpoint'),
  };
}

/** Builds the job's objects only to find its mistakes, and returns the job. */
export function validateJob(job: CompleteJob): CompleteJob {
  objectsOf(job);
  if (Array.isArray(job.model)) makeParts(layerCatalogue(), job.model, ['model']);
  return job;
}

function optimizerOf(optimizer: PartSpec, schedule: PartSpec): Optimizer {
  // Built without the schedule first, so that its errors quote the options as the user wrote them.
  makePart(JOB_OPTIMIZERS, optimizer, ['optimizer']);
  const scheduled = withOption(optimizer, { schedule: makePart(JOB_SCHEDULES, schedule, ['schedule']) });
  return makePart(JOB_OPTIMIZERS, scheduled, ['optimizer']);
}

const MIN_GAIN = 0.002;

/** Like `EarlyStopping`, but the minimum gain is relative to the score, since the label may be in any units. */
function withoutGainFor(patience: number, metric = 'loss'): Trigger {
  return {
    scores: [metric],
    fires: (progress) => {
      const size = Math.abs(bestValidation(progress, metric).best?.scores[metric] ?? 0);
      return bestValidation(progress, metric, size * MIN_GAIN).since >= patience;
    },
    horizon: () => ({}),
    toString: () => `no gain in ${metric} for ${patience} validations`,
  };
}
