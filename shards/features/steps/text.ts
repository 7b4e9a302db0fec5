import { idsByKey } from '../columns/ids.ts';
import { type ColumnSource, type MadeColumn, MISSING } from '../columns/source.ts';
import { wordsOf } from '../statistics/words.ts';
import { roomFor } from './output.ts';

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
export function tokenize(source: ColumnSource, state: TokenizerState): MadeColumn[] {
  const { column, outputCol, length, lowercase, pad, truncate } = state;
  const { codes, keys } = source.categories(column);
  const rankOfWord = idsByKey(state.vocabulary);
  source.checkRoom?.(outputCol, length, Int32Array.BYTES_PER_ELEMENT);
  const ids = new Int32Array(roomFor(codes.length, length, outputCol));
  for (let row = 0; row < codes.length; row++) {
    if (codes[row] === MISSING) continue;
    const words = wordsOf(keys[codes[row]], lowercase);
    const kept = truncate === 'end' ? words.slice(0, length) : words.slice(-length);
    const start = row * length + (pad === 'end' ? 0 : length - kept.length);
    for (let i = 0; i < kept.length; i++) ids[start + i] = (rankOfWord.get(kept[i]) ?? 0) + 1;
  }
  return [{ column: outputCol, numbers: ids, width: length }];
}
