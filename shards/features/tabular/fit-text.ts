/** Tells free text from ids and categories, and sizes its input. Both use the sample of a column's distinct values. */
import { hashText } from '../hash.ts';
import { type Counts, distinctOf } from '../statistics/counts.ts';
import { FEW_VALUES, type Profile } from './fit-profiles.ts';
import type { FeatureOf } from './state.ts';
import { tokenHashes } from './text.ts';

const MIN_WORDS = 3;
/** Values that repeat are categories, unless there are more than this many. */
const MAX_REPEATED_VALUES = 1000;
const PREFIX_LENGTH = 200;
/** About a word's worth of a script that is written without spaces. */
const UNSPACED_WORD =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]{2}|[\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]{5}/gu;

const SAMPLE_TEXTS = 1000;
const [LENGTH_STEP, MAX_LENGTH] = [8, 512];
/** The input is long enough for all the tokens of this share of the texts. */
const FITTING_SHARE = 0.9;
const [MIN_IDS, MAX_IDS] = [1024, 32_768];

export function isFreeText({ kind, counts }: Profile): boolean {
  if (kind !== 'text' || !counts) return false;
  const distinct = distinctOf(counts);
  if (distinct < FEW_VALUES || (2 * distinct < counts.present && distinct <= MAX_REPEATED_VALUES)) return false;
  const texts = [...counts.byKey.keys()];
  return texts.reduce((total, text) => total + wordsAtStartOf(text), 0) >= MIN_WORDS * texts.length;
}

/** Splits only on spaces and skips pieces with digits, so that an id, a code or a URL counts as at most one word. */
function wordsAtStartOf(text: string): number {
  const pieces = text.trimStart().slice(0, PREFIX_LENGTH).replace(UNSPACED_WORD, ' word ').split(/\s+/);
  return pieces.filter((piece) => /\p{L}/u.test(piece) && !/\d/.test(piece)).length;
}

export function textFeature(column: string, counts: Counts): FeatureOf<'text'> {
  const tokens = Array.from(counts.byKey.keys(), (text) => ({ text, hash: hashText(text) }))
    .sort((a, b) => a.hash - b.hash || (a.text < b.text ? -1 : 1))
    .slice(0, SAMPLE_TEXTS)
    .map(({ text }) => [...tokenHashes(text, MAX_LENGTH)]);
  const sizes = Int32Array.from(tokens, ({ length }) => length).sort();
  const coveredLength = sizes[Math.ceil(FITTING_SHARE * sizes.length) - 1] || 1;
  // By Heaps' law, a vocabulary grows with about the square root of the amount of text.
  const expected = new Set(tokens.flat()).size * Math.sqrt(distinctOf(counts) / (tokens.length || 1));
  return {
    kind: 'text',
    column,
    length: LENGTH_STEP * Math.ceil(coveredLength / LENGTH_STEP),
    vocabularySize: Math.max(MIN_IDS, Math.min(MAX_IDS, 2 ** Math.ceil(Math.log2(expected)))),
  };
}
