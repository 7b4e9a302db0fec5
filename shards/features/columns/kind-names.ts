/** A column's logical type, independent of its Arrow type. An `empty` column holds only nulls. */
export type ColumnKind = 'number' | 'boolean' | 'date' | 'text' | 'list' | 'image' | 'empty' | 'other';

export const SCALARS: readonly ColumnKind[] = ['text', 'number', 'boolean', 'date'];
export const CATEGORY_KINDS: readonly ColumnKind[] = ['text', 'number', 'boolean'];
/** Accepted where numbers are expected. Text is parsed, or rejected, one value at a time. */
export const MEASURED_KINDS: readonly ColumnKind[] = ['number', 'boolean', 'text'];
/** Accepted where text is expected. Readers infer numbers for a text column that holds only digits. */
export const TEXT_KINDS: readonly ColumnKind[] = ['text', 'number'];

const DESCRIPTIONS: Record<ColumnKind, string> = {
  number: 'numbers',
  boolean: 'booleans',
  date: 'dates',
  text: 'text',
  list: 'lists of numbers',
  image: 'images',
  empty: 'only nulls',
  other: 'other values',
};

export function describeKind(kind: ColumnKind): string {
  return DESCRIPTIONS[kind];
}
