import type { KeyType } from '../columns/key-values.ts';
import { idsByKey, idsOf } from '../columns/lookup.ts';
import { type ColumnSource, type DerivedColumn, MISSING } from '../columns/source.ts';
import type { ValueFaults } from '../faults.ts';
import { hashBelow, hashText, hashWord } from '../hash.ts';
import { wordsOf } from '../statistics/words.ts';
import { checkedLength } from './step.ts';

export interface ColumnVocabulary {
  readonly column: string;
  readonly type: KeyType;
  readonly vocabulary: readonly string[];
}

export interface VocabularyState {
  readonly columns: readonly ColumnVocabulary[];
}

export interface CrossState {
  readonly columns: readonly string[];
  readonly buckets: number;
  readonly outputCol: string;
}

export function indexCategories(
  source: ColumnSource,
  columns: readonly ColumnVocabulary[],
  faults: ValueFaults,
): DerivedColumn[] {
  return columns.map((fitted) => ({
    column: fitted.column,
    numbers: idsOf(source.categories(fitted.column), fitted, faults),
  }));
}

export function encodeOneHot(
  source: ColumnSource,
  columns: readonly ColumnVocabulary[],
  faults: ValueFaults,
): DerivedColumn[] {
  return columns.map(({ column, vocabulary }) => {
    const width = vocabulary.length + 1;
    source.checkRoom?.(column, width, Uint8Array.BYTES_PER_ELEMENT);
    const slots = new Uint8Array(checkedLength(source.rows, width, column));
    const ids = idsOf(source.categories(column), { column, vocabulary }, faults);
    for (let row = 0; row < ids.length; row++) slots[row * width + ids[row]] = 1;
    return { column, numbers: slots, width };
  });
}

export function hashCross(source: ColumnSource, { columns, buckets, outputCol }: CrossState): DerivedColumn[] {
  const hashes = new Uint32Array(source.rows);
  for (const column of columns) {
    const { codes, keys } = source.categories(column);
    const hashOfCode = Uint32Array.from(keys, (key) => hashText(key));
    for (let row = 0; row < codes.length; row++)
      hashes[row] = hashWord(hashes[row], codes[row] === MISSING ? 0 : hashOfCode[codes[row]]);
  }
  return [{ column: outputCol, numbers: new Int32Array(hashes.map((hash) => hashBelow(buckets, hash))) }];
}

export interface TokenizerState {
  readonly column: string;
  readonly outputCol: string;
  readonly vocabulary: readonly string[];
  readonly length: number;
  readonly lowercase: boolean;
  readonly pad: 'start' | 'end';
  readonly truncate: 'start' | 'end';
}

/** Id 0 pads, 1 is any unknown word, and the vocabulary follows. */
export function tokenize(source: ColumnSource, state: TokenizerState): DerivedColumn[] {
  const { column, outputCol, length, lowercase, pad, truncate } = state;
  const { codes, keys } = source.categories(column);
  const rankOfWord = idsByKey(state.vocabulary);
  source.checkRoom?.(outputCol, length, Int32Array.BYTES_PER_ELEMENT);
  const ids = new Int32Array(checkedLength(codes.length, length, outputCol));
  for (let row = 0; row < codes.length; row++) {
    if (codes[row] === MISSING) continue;
    const words = wordsOf(keys[codes[row]], lowercase);
    const kept = truncate === 'end' ? words.slice(0, length) : words.slice(-length);
    const start = row * length + (pad === 'end' ? 0 : length - kept.length);
    for (let i = 0; i < kept.length; i++) ids[start + i] = (rankOfWord.get(kept[i]) ?? 0) + 1;
  }
  return [{ column: outputCol, numbers: ids, width: length }];
}
