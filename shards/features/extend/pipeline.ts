/** Adds new categories and words to a pipeline's steps. Existing ids do not change, so later steps stay valid. */

import type { DataType } from 'apache-arrow';
import type { XShards } from '../../xshards.ts';
import { typesOf, widthOf } from '../columns/kind.ts';
import { requireFitted } from '../columns/require.ts';
import { summarise } from '../distributed.ts';
import { MAX_CATEGORIES } from '../one-hot-encoder.ts';
import { type StoredStep, stageOf } from '../pipeline/stages.ts';
import { type Counts, type VocabularyLimits, vocabularyOf } from '../statistics/counts.ts';
import { TabularEncoder } from '../tabular-encoder.ts';
import type { Transformer } from '../transformer.ts';
import type { WarningOptions } from '../warnings.ts';
import { requireKeysOf, requireRoom, tallyAgainst } from './new-values.ts';
import { withListWidth } from './tabular.ts';

type Options = VocabularyLimits & WarningOptions & { readonly maxCategories?: number };

/** Extends the steps in order. Each step sees the data as transformed by the extended steps before it. */
export async function extendSteps<Step extends Transformer<object>>(
  steps: readonly Step[],
  data: XShards,
  { minCount, maxSize, ...tabularOptions }: Options,
): Promise<Step[]> {
  const extended: Step[] = [];
  const oneHotColumns: string[] = [];
  let current = data;
  try {
    for (const step of steps) {
      const before = current;
      current = (await extended.at(-1)?.transform(before)) ?? before;
      if (before !== data) await before.uncache();
      if (step instanceof TabularEncoder) {
        const types = typesOf(current.schema);
        const widened = oneHotColumns.reduce(
          (state, column) => withListWidth(state, column, widthOf(types.get(column) as DataType) as number),
          step.state,
        );
        extended.push(step.withState((await TabularEncoder.fromState(widened).extend(current, tabularOptions)).state));
        continue;
      }
      const stored = await extendStep(step.toJSON() as StoredStep, current, { minCount, maxSize });
      if (stored.format === 'shardfit.OneHotEncoder') oneHotColumns.push(...stored.columns.map(({ column }) => column));
      const { format: _format, version: _version, ...state } = stored;
      extended.push(step.withState(state));
    }
    return extended;
  } finally {
    if (current !== data) await current.uncache();
  }
}

function appended(
  column: string,
  vocabulary: readonly string[],
  added: Counts,
  { minCount, maxSize = Infinity }: VocabularyLimits,
): string[] {
  const all = vocabulary.concat(vocabularyOf(added, { minCount, maxSize: Math.max(0, maxSize - vocabulary.length) }));
  requireRoom(column, all);
  return all;
}

/** `data` is the output of the preceding steps. */
async function extendStep(step: StoredStep, data: XShards, limits: VocabularyLimits): Promise<StoredStep> {
  for (const need of stageOf(step).reads(step)) requireFitted(data, [need], need.kinds, 'Pipeline.extend');
  if (step.format === 'shardfit.Tokenizer') {
    const { column, lowercase, vocabulary } = step;
    const [{ counts }] = await summarise(data, [{ name: 'words', column, lowercase }]);
    for (const word of vocabulary) counts.byKey.delete(word);
    return { ...step, vocabulary: appended(column, vocabulary, counts, limits) };
  }
  if (step.format !== 'shardfit.StringIndexer' && step.format !== 'shardfit.OneHotEncoder') return step;
  const tallies = await tallyAgainst(data, step.columns);
  const columns = step.columns.map(({ column, type, vocabulary: old }, index) => {
    const vocabulary = appended(column, old, tallies[index].added, limits);
    requireKeysOf(type, column, vocabulary.slice(old.length));
    if (step.format === 'shardfit.StringIndexer' || vocabulary.length <= MAX_CATEGORIES)
      return { column, type, vocabulary };
    throw new RangeError(
      `Pipeline.extend: one-hot column "${column}" would have ${vocabulary.length} categories, past the limit of ${MAX_CATEGORIES}. Keep the frequent ones with \`maxSize\` or \`minCount\`.`,
    );
  });
  return { ...step, columns };
}
