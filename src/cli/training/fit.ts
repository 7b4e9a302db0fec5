import { bestValidation } from '../../../triggers/index.ts';
import type { Action } from '../../estimator/actions/action.ts';
import type { History } from '../../estimator/fit/loop.ts';
import type { FitOptions } from '../../estimator/options.ts';
import { type Estimator, MovingAverage, RestoreBestWeights } from '../../index.ts';
import { withCommas } from '../../wording/numbers.ts';
import { EXIT, messageOf, Stopped, stoppable } from '../failure.ts';
import { JobError } from '../job/error.ts';
import { jobText } from '../job/file.ts';
import { trainingFitOptions } from '../job/format.ts';
import { beginRun } from '../run-folder.ts';
import { dropWarning } from '../warnings.ts';
import type { TrainingData } from './data.ts';
import type { CompleteJob, JobObjects } from './job.ts';

/** For an action that has work only before the first step or after the last. */
const IDLE: Action = { when: { fires: () => false, horizon: () => ({}) }, run: () => {} };

type Call = Pick<FitOptions, 'resume' | 'verbose' | 'signal' | 'actions' | 'resumeCommand'>;

/** Trains, and leaves the estimator with the weights that the job wants kept. `call.actions` run first. */
export async function fitWithoutFolder(
  estimator: Estimator,
  job: CompleteJob,
  { optimizer: _optimizer, metrics: _metrics, actions, ...triggers }: JobObjects,
  { train, validation, ensemble }: TrainingData,
  call: Call,
): Promise<History> {
  const { training = {} } = job;
  const { keep, thresholdBy, bestBy } = training;
  const options = Object.fromEntries(Object.entries(training).filter(([key]) => key in trainingFitOptions.shape));
  const average = actions.find((action) => action instanceof MovingAverage);
  if (keep === 'average' && !average)
    throw new JobError(['training', 'keep'], 'keeping the average needs the action MovingAverage.');
  // An ensemble has an action of its own for this.
  const keepBest = keep === 'best' && !ensemble ? [new RestoreBestWeights({ metric: bestBy }), noteBest(bestBy)] : [];
  const history = await estimator.fit(train, {
    ...(ensemble && validation && { bestBy: 'loss' }),
    ...options,
    ...triggers,
    ...call,
    validationData: validation,
    actions: [...(call.actions ?? []), ...actions, ...keepBest],
  });
  if (keep === 'average') await average?.applyTo(estimator.getModel());
  if (thresholdBy && validation)
    await estimator.bestThreshold(validation, { metric: thresholdBy, onWarning: dropWarning });
  return history;
}

/** Trains in the job's folder. Ctrl-C or SIGTERM stops the fit with a checkpoint. */
export async function fitJob(
  estimator: Estimator,
  job: CompleteJob,
  objects: JobObjects,
  data: TrainingData,
  call: Pick<Call, 'resume' | 'verbose'>,
): Promise<History> {
  let started = false;
  // The job is saved at the fit's start, once the library has locked the folder and accepted its checkpoint.
  const saveJob: Action = {
    ...IDLE,
    start: async () => {
      started = true;
      await beginRun(job.out, jobText({ ...job, out: '.' }));
    },
  };

  const resumeCommand = `shardfit train --resume --out ${job.out}`;
  const advice = `Stopped, with a checkpoint. Continue with: ${resumeCommand}`;
  try {
    return await stoppable(advice, (signal) =>
      fitWithoutFolder(estimator, job, objects, data, { ...call, actions: [saveJob], signal, resumeCommand }),
    );
  } catch (cause) {
    throw started && !(cause instanceof Stopped) ? new Stopped(messageOf(cause), EXIT.failed, { cause }) : cause;
  }
}

function noteBest(metric: string | undefined): Action {
  return {
    ...IDLE,
    finish: (context) => {
      const { best } = bestValidation(context, metric);
      if (!best) return;
      context.fit.note(
        `The best validation ${metric} came at step ${withCommas(best.iteration)}, after epoch ${best.epoch}.`,
      );
    },
  };
}
