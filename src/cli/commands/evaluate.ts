import { defaultMetrics } from '../../estimator/auto/ensemble.ts';
import { baselineScores, describeBaseline } from '../../estimator/findings/baseline.ts';
import { describeThreshold } from '../../summary/wording.ts';
import { counted } from '../../wording/numbers.ts';
import { JOB_METRICS } from '../job/catalogue.ts';
import { makeParts } from '../job/part.ts';
import { printResult, scoreTable } from '../output.ts';
import { labelledRows, openRun, type TrainedRunFlags, withTableFor } from '../trained-run.ts';

export async function evaluate(
  dir: string,
  paths: string[],
  flags: TrainedRunFlags & { metrics?: string[] },
): Promise<void> {
  const run = await openRun(dir, flags);
  const { estimator, encoder, job } = run;
  const named = flags.metrics ?? job.metrics;
  await withTableFor(run, paths, flags, async (table) => {
    const metrics = named && makeParts(JOB_METRICS, named, ['metrics']);
    const data = await labelledRows(run, table);
    const scores = await estimator.evaluate(data, { metrics });
    const baseline = encoder && (await baselineScores(encoder, data, metrics ?? defaultMetrics(encoder)));
    const { threshold } = estimator;
    printResult(flags, { ...scores, baseline, threshold }, [
      `Scores on ${counted(scores.rows, 'row')}:`,
      ...scoreTable(scores, baseline ?? {}),
      ...(encoder ? [describeBaseline(encoder)] : []),
      ...(threshold === undefined ? [] : [describeThreshold(threshold, encoder?.classes[1] ?? 1)]),
    ]);
  });
}
