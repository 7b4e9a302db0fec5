import type { XShards } from '../xshards.ts';
import { CATEGORY_KINDS } from './columns/kind-names.ts';
import { requireFitted } from './columns/require.ts';
import { applyStep } from './distributed.ts';
import type { VocabularyState } from './steps/categories.ts';
import { parseStored, readStored } from './stored.ts';
import { Transformer } from './transformer.ts';
import { fitVocabularies, type VocabularyOptions, vocabularyFor, vocabularyState } from './vocabularies.ts';

const KIND = 'OneHotEncoder';
export const MAX_CATEGORIES = 10_000;

/** Replaces categories with one-hot lists. The 1 is at the id that a `StringIndexer` would give. */
export class OneHotEncoder extends Transformer<VocabularyState> {
  static async fit(data: XShards, options: VocabularyOptions): Promise<OneHotEncoder> {
    const state = await fitVocabularies(data, options, 'OneHotEncoder.fit');
    const wide = state.columns.find(({ vocabulary }) => vocabulary.length > MAX_CATEGORIES);
    if (!wide) return new OneHotEncoder(KIND, state);
    throw new RangeError(
      `OneHotEncoder.fit: column "${wide.column}" has ${wide.vocabulary.length} categories, past the limit of ${MAX_CATEGORIES}. ` +
        'Keep the frequent ones with `maxSize` or `minCount`, or use a StringIndexer and an embedding.',
    );
  }

  static fromJSON(json: unknown): OneHotEncoder {
    return new OneHotEncoder(KIND, parseStored(KIND, vocabularyState, json));
  }

  static async load(path: string): Promise<OneHotEncoder> {
    return new OneHotEncoder(KIND, await readStored(KIND, vocabularyState, path));
  }

  /** The length of the column's lists. Slot 0 is for a missing or unseen value. */
  width(column: string): number {
    return vocabularyFor(this.state, column, 'OneHotEncoder.width').vocabulary.length + 1;
  }

  async transform(data: XShards): Promise<XShards> {
    requireFitted(data, this.state.columns, CATEGORY_KINDS, 'OneHotEncoder.transform');
    return applyStep(data, { name: 'encodeOneHot', state: this.state.columns });
  }
}
