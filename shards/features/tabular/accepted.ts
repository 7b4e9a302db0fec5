import { type ColumnKind, MEASURED_KINDS, SCALARS } from '../columns/kind-names.ts';
import type { Feature, Label } from './state.ts';

/** The column kinds that each feature or label accepts. Text given for numbers or dates is parsed value by value. */
export const ACCEPTED: Record<
  Feature['kind'] | Label['task'],
  { readonly kinds: readonly ColumnKind[]; readonly fitted: string }
> = {
  number: { kinds: MEASURED_KINDS, fitted: 'numbers' },
  regression: { kinds: MEASURED_KINDS, fitted: 'numbers' },
  date: { kinds: ['date', 'text'], fitted: 'dates' },
  list: { kinds: ['list'], fitted: 'lists of numbers' },
  oneHot: { kinds: SCALARS, fitted: 'categories' },
  embedding: { kinds: SCALARS, fitted: 'categories' },
  text: { kinds: SCALARS, fitted: 'text' },
  classification: { kinds: SCALARS, fitted: 'classes' },
};
