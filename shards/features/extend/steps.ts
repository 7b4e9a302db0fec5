/** Adds new categories and words to a pipeline's steps. Existing ids do not change, so later steps stay valid. */
import type { XShards } from '../../xshards.ts';
import { requireFitted } from '../columns/require.ts';
import { summarise } from '../distributed.ts';
import { MAX_CATEGORIES } from '../one-hot-encoder.ts';
import { type StoredStep, stageOf } from '../pipeline/stages.ts';
import { type Counts, type VocabularyLimits, vocabularyOf } from '../statistics/counts.ts';
import { requireKeysOf, requireRoom, tallyAgainst } from './new-values.ts';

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
export async function extendStep(step: StoredStep, data: XShards, limits: VocabularyLimits): Promise<StoredStep> {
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
