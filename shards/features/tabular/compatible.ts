import type { Schema } from 'apache-arrow';
import { requireColumns } from '../../core/columns.ts';
import { type ColumnKind, describeType, kindOf, typesOf } from '../columns/kind.ts';
import { SCALARS } from '../columns/require.ts';
import type { Feature, Label, TabularState } from './state.ts';

/** Text passes for numbers and dates here, since its values may all be null; they are looked at later. */
const ACCEPTED: Record<
  Feature['kind'] | Label['task'],
  { readonly kinds: readonly ColumnKind[]; readonly fitted: string }
> = {
  number: { kinds: ['number', 'boolean', 'text'], fitted: 'numbers' },
  regression: { kinds: ['number', 'boolean', 'text'], fitted: 'numbers' },
  date: { kinds: ['date', 'text'], fitted: 'dates' },
  list: { kinds: ['list'], fitted: 'lists of numbers' },
  oneHot: { kinds: SCALARS, fitted: 'categories' },
  embedding: { kinds: SCALARS, fitted: 'categories' },
  classification: { kinds: SCALARS, fitted: 'classes' },
};

export function requireFeatures(schema: Schema, { features }: TabularState): void {
  requireFitted(schema, features, "The encoder's features");
}

export function requireLabel(schema: Schema, { column, task }: Label): void {
  requireFitted(schema, [{ column, kind: task }], "The encoder's label");
}

function requireFitted(
  schema: Schema,
  columns: readonly { column: string; kind: keyof typeof ACCEPTED }[],
  subject: string,
): void {
  requireColumns(
    schema,
    columns.map(({ column }) => column),
    subject,
  );
  const types = typesOf(schema);
  for (const { column, kind } of columns) {
    const type = types.get(column);
    if (!type || kindOf(type) === 'empty' || ACCEPTED[kind].kinds.includes(kindOf(type))) continue;
    throw new TypeError(
      `Column "${column}" holds ${describeType(type)}, but the encoder was fitted on ${ACCEPTED[kind].fitted}. Convert the column.`,
    );
  }
}
