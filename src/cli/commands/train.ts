import { basename } from 'node:path';
import { baselineScores, describeBaseline } from '../../estimator/findings/baseline.ts';
import type { Cluster } from '../../index.ts';
import { exists, join } from '../../storage/index.ts';
import { describeThreshold } from '../../summary/wording.ts';
import { localClusterFor, withCluster } from '../job/clusters.ts';
import { type JobFlags, JobSources } from '../job/sources.ts';
import { asJson, listed, type OutputFlags, printResult, say, scoreTable, shortPath } from '../output.ts';
import { endRun, RUN_FILES, type RunFolderFlags, refuseEarlierRun } from '../run-folder.ts';
import { describeChoices } from '../training/announce.ts';
import { describeScoredRows, prepareData, readRows, type TrainingData } from '../training/data.ts';
import { estimatorFor, type JobEstimator } from '../training/estimator.ts';
import { fitJob } from '../training/fit.ts';
import { type CompleteJob, completeJob, validateJob } from '../training/job.ts';
import { showFittingWarning, showWarning } from '../warnings.ts';

interface TrainFlags extends JobFlags, OutputFlags, RunFolderFlags {
  readonly ui?: boolean;
  readonly uiPort?: number;
}

export function train(paths: string[], flags: TrainFlags): Promise<void> {
  return JobSources.use(paths, flags, async (given) => {
    if (flags.resume && !given.data && given.out && !(await exists(join(given.out, RUN_FILES.job)))) {
      throw new Error(`${given.out} holds no run to resume.`);
    }
    const job = validateJob(completeJob(given));
    await refuseEarlierRun(job.out, flags);
    const cluster = job.cluster ?? (await localClusterFor(job.data.train));
    return withCluster(cluster, (started) => trainOn(started, { ...job, cluster }, flags));
  });
}

async function trainOn(cluster: Cluster, given: CompleteJob, flags: TrainFlags): Promise<void> {
  const data = await prepareData(given, await readRows(given, cluster, flags), showFittingWarning);
  const made = await estimatorFor(given, data, { modelDir: given.out, onWarning: showWarning });
  say(flags, ...(await describeChoices(data, made.estimator.getModel())));

  const ui = flags.uiPort === undefined ? flags.ui : { port: flags.uiPort };
  // The page outlasts the fit, so that an open tab ends with the report on the saved model.
  const closePage = ui ? await made.estimator.openPage(ui) : undefined;
  await fitAndReport(made, data, flags).finally(closePage);
}

async function fitAndReport(
  { estimator, job, objects }: JobEstimator,
  data: TrainingData,
  flags: TrainFlags,
): Promise<void> {
  const { encoder } = data;
  const history = await fitJob(estimator, job, objects, data, { resume: flags.resume, verbose: !flags.quiet });
  await estimator.save(job.out);

  const scored = data.validation ?? data.train;
  // The fit has already warned about these rows. Only the reason for a NaN score is repeated, beside the score.
  const reasons: string[] = [];
  const scores = await estimator.evaluate(scored, {
    onWarning: ({ kind, message }) => kind === 'missingClasses' && reasons.push(message),
  });
  const baseline = await baselineScores(encoder, scored, objects.metrics);
  await estimator.saveReport(join(job.out, RUN_FILES.report), {
    data: scored,
    description: data.folds
      ? 'that were each held out by one fold'
      : data.validation
        ? 'held out for validation'
        : 'that the model trained on',
    file: listed([job.data.validation ?? job.data.train].flat().map((path) => basename(path))),
  });
  const { threshold } = estimator;
  const result = {
    ...scores,
    baseline,
    scoredOn: data.validation ? 'validation' : 'train',
    threshold,
    task: encoder.task,
    classes: encoder.target ? undefined : encoder.classes,
    featureCols: encoder.featureCols,
    ignoredCols: encoder.ignoredCols,
    epochs: history.epochs.length,
    steps: history.iteration,
  };
  await endRun(job.out, `${asJson(result)}\n`);
  printResult(flags, result, [
    `Scores on ${describeScoredRows(data, scores.rows)}:`,
    ...scoreTable(scores, baseline),
    ...reasons,
    describeBaseline(encoder),
    ...(threshold === undefined ? [] : [describeThreshold(threshold, encoder.classes[1])]),
    `The model is in ${shortPath(job.out)}. Its report is ${shortPath(join(job.out, RUN_FILES.report))}.`,
  ]);
}
