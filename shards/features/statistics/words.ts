import type { Categories } from '../columns/source.ts';
import { addCount, type Counts, countsOf, mergeCounts } from './counts.ts';

export interface WordCounts {
  readonly counts: Counts;
  /** The most words in one text. */
  readonly longest: number;
}

/** Scripts written without spaces, in which each character is treated as a word. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}`;
const LETTER = String.raw`[[\p{L}\p{M}\p{N}]--[${UNSPACED}]]`;
const WORD = new RegExp(String.raw`${LETTER}+(?:'${LETTER}+)*|[${UNSPACED}\p{Extended_Pictographic}]`, 'gv');
/** Unicode normalisation is quadratic in the length of a run of combining marks. No language has runs this long. */
const LONG_RUN_OF_MARKS = /[\p{M}\p{Grapheme_Extend}]{31,}/gu;

export function wordsOf(text: string, lowercase: boolean): string[] {
  const plain = text.replace(LONG_RUN_OF_MARKS, '').normalize('NFKC').replaceAll('’', "'");
  return (lowercase ? plain.toLowerCase() : plain).match(WORD) ?? [];
}

export function countWords(texts: Categories, lowercase: boolean): WordCounts {
  const counts = countsOf(texts);
  const byKey = new Map<string, number>();
  let longest = 0;
  for (const [text, count] of counts.byKey) {
    const words = wordsOf(text, lowercase);
    for (const word of words) addCount(byKey, word, count);
    longest = Math.max(longest, words.length);
  }
  return { counts: { ...counts, byKey }, longest };
}

export function mergeWordCounts(parts: readonly WordCounts[], column: string): WordCounts {
  return {
    counts: mergeCounts(
      parts.map(({ counts }) => counts),
      column,
    ),
    longest: parts.reduce((most, { longest }) => Math.max(most, longest), 0),
  };
}
