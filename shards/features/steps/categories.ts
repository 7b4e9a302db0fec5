import type { KeyType } from '../columns/key-values.ts';
import { idsOf } from '../columns/lookup.ts';
import { type ColumnSource, type MadeColumn, MISSING } from '../columns/source.ts';
import type { Faults } from '../faults.ts';
import { hashBelow, hashText, hashWord } from '../hash.ts';
import { roomFor } from './output.ts';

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

export function indexCategories(source: ColumnSource, { columns }: VocabularyState, faults: Faults): MadeColumn[] {
  return columns.map((fitted) => ({
    column: fitted.column,
    numbers: idsOf(source.categories(fitted.column), fitted, faults),
  }));
}

export function encodeOneHot(source: ColumnSource, { columns }: VocabularyState, faults: Faults): MadeColumn[] {
  return columns.map(({ column, vocabulary }) => {
    const width = vocabulary.length + 1;
    source.checkRoom?.(column, width, Uint8Array.BYTES_PER_ELEMENT);
    const slots = new Uint8Array(roomFor(source.rows, width, column));
    const ids = idsOf(source.categories(column), { column, vocabulary }, faults);
    for (let row = 0; row < ids.length; row++) slots[row * width + ids[row]] = 1;
    return { column, numbers: slots, width };
  });
}

export function hashCross(source: ColumnSource, { columns, buckets, outputCol }: CrossState): MadeColumn[] {
  const hashes = new Uint32Array(source.rows);
  for (const column of columns) {
    const { codes, keys } = source.categories(column);
    const hashOfCode = Uint32Array.from(keys, (key) => hashText(key));
    for (let row = 0; row < codes.length; row++)
      hashes[row] = hashWord(hashes[row], codes[row] === MISSING ? 0 : hashOfCode[codes[row]]);
  }
  return [{ column: outputCol, numbers: new Int32Array(hashes.map((hash) => hashBelow(buckets, hash))) }];
}
