import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import type { XShards } from '../xshards.ts';
import { TEXT_KINDS } from './columns/kind-names.ts';
import { requireFitted, requireKinds, requireUnused, schemaToFit } from './columns/require.ts';
import { applyStep, summarise } from './distributed.ts';
import { vocabularyOf } from './statistics/counts.ts';
import type { TokenizerState } from './steps/categories.ts';
import { parseStored, readStored } from './stored.ts';
import { Transformer } from './transformer.ts';
import { vocabularyLimits } from './vocabularies.ts';

export interface TokenizerOptions {
  readonly col: string;
  /** Default: the ids replace the text. */
  readonly outputCol?: string;
  /** The number of ids per row. Default: the word count of the longest fitted text, up to 512. */
  readonly length?: number;
  /** Words that occur less often are unknown. Default 1. */
  readonly minCount?: number;
  /** Keeps only this many of the most frequent words. */
  readonly maxSize?: number;
  /** Default true. */
  readonly lowercase?: boolean;
  /** Where a short text is padded. Default 'end'. */
  readonly pad?: 'start' | 'end';
  /** Where a long text loses words. Default 'end'. */
  readonly truncate?: 'start' | 'end';
}

const KIND = 'Tokenizer';
const MAX_DEFAULT_LENGTH = 512;

const side = z.enum(['start', 'end']).default('end');
const length = z
  .int()
  .min(1)
  .max(2 ** 16);
const settings = { lowercase: z.boolean().default(true), pad: side, truncate: side };
const fitOptions = z.strictObject({
  col: z.string(),
  outputCol: z.string().optional(),
  length: length.optional(),
  ...vocabularyLimits,
  ...settings,
});
const tokenizerState = z.object({
  column: z.string(),
  outputCol: z.string(),
  length,
  ...settings,
  vocabulary: z.array(z.string()),
});

/** Turns text into lists of word ids of one length: 0 pads, 1 is an unknown word, and 2 the most frequent. */
export class Tokenizer extends Transformer<TokenizerState> {
  static async fit(data: XShards, options: TokenizerOptions): Promise<Tokenizer> {
    const schema = schemaToFit(data, 'Tokenizer.fit');
    const checked = checkOptions('Tokenizer.fit', fitOptions, options);
    const { col: column, outputCol = column, length, minCount, maxSize, ...chosen } = checked;
    requireKinds(schema, [column], ['text'], 'Tokenizer.fit');
    const [{ counts, longest }] = await summarise(data, [{ name: 'words', column, lowercase: chosen.lowercase }]);
    if (longest === 0) throw new RangeError(`Tokenizer.fit: column "${column}" has no words.`);
    return new Tokenizer(KIND, {
      column,
      outputCol,
      length: length ?? Math.min(longest, MAX_DEFAULT_LENGTH),
      ...chosen,
      vocabulary: vocabularyOf(counts, { minCount, maxSize }),
    });
  }

  static fromJSON(json: unknown): Tokenizer {
    return new Tokenizer(KIND, parseStored(KIND, tokenizerState, json));
  }

  static async load(path: string): Promise<Tokenizer> {
    return new Tokenizer(KIND, await readStored(KIND, tokenizerState, path));
  }

  /** The words in the order of their ids, from id 2. */
  get vocabulary(): string[] {
    return [...this.state.vocabulary];
  }

  /** How many ids there are, 0 and 1 included: the `inputDim` of the embedding. */
  get vocabularySize(): number {
    return this.state.vocabulary.length + 2;
  }

  get length(): number {
    return this.state.length;
  }

  async transform(data: XShards): Promise<XShards> {
    const { column, outputCol } = this.state;
    requireFitted(data, [{ column }], TEXT_KINDS, 'Tokenizer.transform');
    if (outputCol !== column) requireUnused(data.schema, outputCol, 'outputCol', 'Tokenizer.transform');
    return applyStep(data, { name: 'tokenize', state: this.state });
  }
}
