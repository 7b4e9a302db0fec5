import type { XShards } from '../xshards.ts';
import { valueOfKey } from './columns/key-values.ts';
import { CATEGORY_KINDS } from './columns/kind-names.ts';
import { requireFitted } from './columns/require.ts';
import { applyStep } from './distributed.ts';
import type { VocabularyState } from './steps/categories.ts';
import { parseStored, readStored } from './stored.ts';
import { Transformer } from './transformer.ts';
import { fitVocabularies, type VocabularyOptions, vocabularyFor, vocabularyState } from './vocabularies.ts';

const KIND = 'StringIndexer';

/** Replaces categories with ids: 1 for the most frequent and so on, and 0 for a missing or unseen value. */
export class StringIndexer extends Transformer<VocabularyState> {
  static async fit(data: XShards, options: VocabularyOptions): Promise<StringIndexer> {
    return new StringIndexer(KIND, await fitVocabularies(data, options, 'StringIndexer.fit'));
  }

  static fromJSON(json: unknown): StringIndexer {
    return new StringIndexer(KIND, parseStored(KIND, vocabularyState, json));
  }

  static async load(path: string): Promise<StringIndexer> {
    return new StringIndexer(KIND, await readStored(KIND, vocabularyState, path));
  }

  /** The column's values in the order of their ids, from id 1. */
  vocabulary(column: string): (string | number | boolean | bigint)[] {
    const { vocabulary, type } = vocabularyFor(this.state, column, 'StringIndexer.vocabulary');
    return vocabulary.map((key) => valueOfKey(key, type));
  }

  /** How many ids the column has, 0 included: the `inputDim` of its embedding. */
  vocabularySize(column: string): number {
    return vocabularyFor(this.state, column, 'StringIndexer.vocabularySize').vocabulary.length + 1;
  }

  async transform(data: XShards): Promise<XShards> {
    requireFitted(data, this.state.columns, CATEGORY_KINDS, 'StringIndexer.transform');
    return applyStep(data, { name: 'indexCategories', state: this.state.columns });
  }

  /** Turns ids back into values, and 0 into null. */
  async inverseTransform(data: XShards): Promise<XShards> {
    requireFitted(data, this.state.columns, ['number'], 'StringIndexer.inverseTransform');
    return applyStep(data, { name: 'restoreCategories', state: this.state });
  }
}
