/** Splits the rows into training and validation sets or into folds, and fits the encoder. */
import { applyStep } from '../../../shards/features/distributed.ts';
import type { Label } from '../../../shards/features/tabular/state.ts';
import { TabularEncoder, type TabularEncoderOptions } from '../../../shards/features/tabular-encoder.ts';
import type { Warn, Warning } from '../../../shards/features/warnings.ts';
import type { XShards } from '../../../shards/xshards.ts';
import type { Folds } from '../settings.ts';

/** Returns the training rows and the validation rows, which are `share` of all, stratified by class. */
export function holdOut(data: XShards, share: number, label: Label, seed: number): Promise<XShards[]> {
  const stratifyBy = label.task === 'classification' ? label.column : undefined;
  return data.randomSplit([1 - share, share], { seed, stratifyBy });
}

/** Adds each row's fold as a column, which stays with the row when a report samples or shuffles the table. */
export async function withFoldColumn(
  data: XShards,
  count: number,
  seed: number,
): Promise<{ rows: XShards; folds: Folds }> {
  let column = 'shardfit_fold';
  while (data.schema.names.includes(column)) column += '_';
  return {
    rows: await applyStep(data, { name: 'addFolds', state: { column, count, seed } }),
    folds: { count, column },
  };
}

interface EncoderRows {
  readonly train: XShards;
  readonly all: XShards;
  /** The label, fitted to all the rows. */
  readonly label: Label;
  readonly sampleWeightCol?: string;
}

/** Fits to the training rows, or to all rows if a rare class was entirely held out, since it still needs an output. */
export async function fitEncoder(
  { train, all, label, sampleWeightCol }: EncoderRows,
  { onWarning, ...given }: TabularEncoderOptions & { readonly onWarning: Warn },
): Promise<TabularEncoder> {
  const options = {
    ...given,
    // A text label means classification in any subset. The encoder warns of numbers in it only if `task` is unset.
    task: 'type' in label && label.type === 'Utf8' ? given.task : label.task,
    excludeCols: [...(given.excludeCols ?? []), ...(sampleWeightCol ? [sampleWeightCol] : [])],
  };
  const fit = async (rows: XShards): Promise<[TabularEncoder, Warning[]]> => {
    const warnings: Warning[] = [];
    return [await TabularEncoder.fit(rows, { ...options, onWarning: (warning) => warnings.push(warning) }), warnings];
  };
  const first = await fit(train);
  const lacksClass = label.task === 'classification' && first[0].classes.length < label.classes.length;
  const [encoder, warnings] = lacksClass ? await fit(all) : first;
  for (const warning of warnings) onWarning(warning);
  return encoder;
}
