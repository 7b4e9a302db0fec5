import type { Field, Schema } from 'apache-arrow';
import { z } from 'zod';
import { requireColumns } from '../../core/columns.ts';
import { XShards } from '../../xshards.ts';
import { describeType, kindOf, typesOf } from './kind.ts';
import { type ColumnKind, describeKind } from './kind-names.ts';

export const columnListSchema = z
  .array(z.string())
  .min(1)
  .refine((names) => new Set(names).size === names.length, 'it names a column twice');

/** Validates the columns' kinds and returns their fields. An all-null column is accepted as any kind. */
export function requireKinds(
  schema: Schema,
  columns: readonly string[],
  kinds: readonly ColumnKind[],
  subject: string,
): Field[] {
  const fields = requireColumns(schema, columns, subject);
  const wrong = fields.find(({ type }) => kindOf(type) !== 'empty' && !kinds.includes(kindOf(type)));
  if (!wrong) return fields;
  throw new TypeError(
    `${subject}: column "${wrong.name}" holds ${describeType(wrong.type)}, but must hold ${kinds.map(describeKind).join(' or ')}.`,
  );
}

export function schemaOf(data: XShards, subject: string): Schema {
  if (data instanceof XShards) return data.schema;
  const hint =
    (data as unknown) instanceof Promise
      ? 'a promise. Await it first'
      : 'something else. Create them with XShards.from or a reader';
  throw new TypeError(`${subject} takes XShards, but was given ${hint}.`);
}

/** Like `schemaOf`, but also rejects empty data. */
export function schemaToFit(data: XShards, subject: string): Schema {
  const schema = schemaOf(data, subject);
  if (data.lineage.rows === 0) throw new RangeError(`${subject}: the data has no rows.`);
  return schema;
}

/** Checks that `data` has the columns that a transformer was fitted on. */
export function requireFitted(
  data: XShards,
  columns: readonly { column: string }[],
  kinds: readonly ColumnKind[],
  subject: string,
): void {
  const names = columns.map(({ column }) => column);
  requireKinds(schemaOf(data, subject), names, kinds, subject);
}

export function requireUnused(schema: Schema, column: string, option: string, subject: string): void {
  if (typesOf(schema).has(column))
    throw new RangeError(`${subject}: the data already has a column "${column}". Rename it, or change \`${option}\`.`);
}
