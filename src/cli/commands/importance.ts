import { figure } from '../../summary/wording.ts';
import { counted } from '../../wording/numbers.ts';
import { aligned, printResult } from '../output.ts';
import { labelledRows, openRun, type TrainedRunFlags, withTableFor } from '../trained-run.ts';

interface ImportanceFlags extends TrainedRunFlags {
  readonly metric?: string;
  readonly repeats?: number;
  readonly seed?: number;
}

export async function importance(dir: string, paths: string[], flags: ImportanceFlags): Promise<void> {
  const run = await openRun(dir, flags);
  const { estimator } = run;
  const { repeats, seed } = flags;
  const scored = estimator.importanceMetric(flags.metric);
  await withTableFor(run, paths, flags, async (table) => {
    const data = await labelledRows(run, table);
    const columns = await estimator.importance(data, { metric: scored, repeats, seed });
    const rows = await data.count();
    const lines = columns.map((each) => [`  ${each.column}`, figure(each.importance), figure(each.deviation)]);
    printResult(flags, { metric: scored.name, rows, columns }, [
      `How much worse ${scored.name} gets on ${counted(rows, 'row')} when a column is shuffled:`,
      ...aligned([['', 'importance', 'deviation'], ...lines]),
    ]);
  });
}
