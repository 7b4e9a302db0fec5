import type { Table } from 'apache-arrow';
import type { XShards } from '../../index.ts';
import { exists } from '../../storage/index.ts';
import { counted } from '../../wording/numbers.ts';
import { listed, printResult, say } from '../output.ts';
import { type RunFolderFlags, refuseEarlierFile } from '../run-folder.ts';
import { openRun, type TrainedRunFlags, withTableFor } from '../trained-run.ts';

/** With more classes than this, `prediction` stays one column of lists. */
const MAX_CLASS_COLUMNS = 100;

const WRITERS = [
  [/\.[ct]sv(\.gz)?$/i, 'writeCsv'],
  [/\.parquet$/i, 'writeParquet'],
  [/\.(arrow|feather)$/i, 'writeArrow'],
] as const;

export async function predict(
  dir: string,
  paths: string[],
  flags: TrainedRunFlags & RunFolderFlags & { out: string; partitionBy?: string[] },
): Promise<void> {
  const { out, partitionBy } = flags;
  const write = WRITERS.find(([ending]) => ending.test(out))?.[1];
  if (!write) throw new Error(`--out must end in .csv, .tsv, .parquet or .arrow, which ${out} does not.`);
  if (partitionBy === undefined) await refuseEarlierFile(out, flags);
  else if (!flags.overwrite && (await exists(out)))
    throw new Error(`${out} exists. Give another name, or --overwrite to replace it.`);
  const run = await openRun(dir, flags);
  await withTableFor(run, paths, flags, async (table) => {
    const classes = run.encoder?.classes ?? [];
    const predicted = await run.estimator.predict(table);
    const isLabelled = run.encoder ? classes.length > 0 : predicted.schema.names.includes('predictedLabel');
    const answers = await predicted.select(isLabelled ? ['prediction', 'predictedLabel'] : ['prediction']);
    const columns = await withClassColumns(answers, classes);
    const added = columns.schema.names.map(String);
    const replaced = added.filter((name) => table.schema.names.includes(name));
    if (replaced.length > 0) say({}, `Replaced the input's ${listed(replaced)}.`);
    const scored = await (replaced.length > 0 ? await table.drop(replaced) : table).zip(columns);
    await scored[write](out, { partitionBy });
    const rows = await scored.count();
    printResult(flags, { file: out, rows, added }, [`Wrote ${counted(rows, 'row')} to ${out}, with ${listed(added)}.`]);
  });
}

/** Gives each class's probability a column of its own, which a spreadsheet can sort by. */
async function withClassColumns(scored: XShards, classes: readonly unknown[]): Promise<XShards> {
  const type = scored.schema.fields.find(({ name }) => name === 'prediction')?.type;
  if (type?.listSize !== classes.length || classes.length > MAX_CLASS_COLUMNS) return scored;
  const spread = (table: Table, names: string[]): Record<string, Float32Array> => {
    const all: Float32Array = table.getChild('prediction')?.getChildAt(0)?.toArray();
    const column = (index: number): Float32Array =>
      new Float32Array(table.numRows).map((_, row) => all[row * names.length + index]);
    return Object.fromEntries(names.map((name, index) => [name, column(index)]));
  };
  const names = classes.map((name) => `prediction_${name}`);
  return (await scored.drop('prediction')).zip(await scored.transformShard(spread, names));
}
