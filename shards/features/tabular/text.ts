/**
 * The `text` option's hashing of words and n-grams. Stored encoders depend on these hashes, so they must not change.
 */
import { type ColumnSource, MISSING } from '../columns/source.ts';
import { hashBelow, hashText, hashWord } from '../hash.ts';
import { wordsOf } from '../statistics/words.ts';
import { checkedLength } from '../steps/step.ts';
import type { Formatted } from './reading.ts';
import type { FeatureOf } from './state.ts';

/** The rest of a longer text is not read. */
const MAX_CHARACTERS = 32_768;
const GRAM_SIZES = [3, 4];
const WORD_BOUNDARY = 0x20;
const CHARACTER_AS_WORD = /^[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/u;

/** Up to `most` distinct hashes: of the words in order, then of their character n-grams, the shorter ones first. */
export function tokenHashes(text: string, most: number): Set<number> {
  const words = wordsOf(text.slice(0, MAX_CHARACTERS), true);
  const distinct = new Set(words);
  const hashes = new Set<number>();
  const fills = (hash: number): boolean => hashes.add(hash | 0).size >= most;
  for (const word of distinct) if (fills(hashText(word))) return hashes;
  // In Chinese and Japanese each character counts as a word, so their n-grams are pairs of neighbours.
  for (let i = 1; i < words.length; i++) {
    const isPair = CHARACTER_AS_WORD.test(words[i - 1]) && CHARACTER_AS_WORD.test(words[i]);
    if (isPair && fills(hashText(words[i - 1] + words[i]))) return hashes;
  }
  const spellings = Array.from(distinct, (word) => Array.from(word, (letter) => letter.codePointAt(0) as number));
  for (const size of GRAM_SIZES) {
    for (const letters of spellings) {
      // One n-gram would hold the whole word, which has its hash already.
      if (letters.length + 2 <= size) continue;
      for (let start = -1; start + size <= letters.length + 1; start++) {
        let hash = size;
        for (let i = start; i < start + size; i++) {
          hash = hashWord(hash, i < 0 || i === letters.length ? WORD_BOUNDARY : letters[i]);
        }
        if (fills(hash)) return hashes;
      }
    }
  }
  return hashes;
}

/** `length` ids per row. Id 0 is padding, and a missing text is all padding. */
export function encodeText(
  source: ColumnSource,
  { column, length, vocabularySize, format }: Formatted<FeatureOf<'text'>>,
): Int32Array {
  const { codes, keys } = source.categories(column);
  source.checkRoom?.(column, length, Int32Array.BYTES_PER_ELEMENT);
  const ids = new Int32Array(checkedLength(codes.length, length, column));
  for (const [row, code] of codes.entries()) {
    if (code === MISSING || format?.nullValues?.includes(keys[code].trim())) continue;
    let to = row * length;
    for (const hash of tokenHashes(keys[code], length)) ids[to++] = 1 + hashBelow(vocabularySize - 1, hash >>> 0);
  }
  return ids;
}
