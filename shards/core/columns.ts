import type { Field, Schema } from 'apache-arrow';
import { closestName } from '../../src/options/closest-name.ts';

const MAX_LISTED = 50;

export function namesOf(schema: Schema): string[] {
  return schema.fields.map((field) => field.name);
}

/** In the order of `first`. */
export function sharedNames(first: Schema, second: Schema): string[] {
  const others = new Set(namesOf(second));
  return namesOf(first).filter((name) => others.has(name));
}

export function repeatedName(names: readonly string[]): string | undefined {
  const seen = new Set<string>();
  return names.find((name) => seen.size === seen.add(name).size);
}

export function unknownColumn(name: string, known: readonly string[], subject: string): Error {
  const guess = closestName(name, known);
  const listed = known.slice(0, MAX_LISTED).map((column) => `"${column}"`);
  const more = known.length > MAX_LISTED ? ` and ${known.length - MAX_LISTED} more` : '';
  return new RangeError(
    `${subject}: there is no column "${name}".${guess === undefined ? '' : ` Did you mean "${guess}"?`} ` +
      (known.length === 0 ? 'The data has no columns.' : `The columns are ${listed.join(', ')}${more}.`),
  );
}

/** Returns the named fields. For an unknown name, throws an error that lists the existing columns. */
export function requireColumns(schema: Schema, names: readonly string[], subject: string): Field[] {
  const fields = new Map(schema.fields.map((field) => [field.name, field]));
  return names.map((name) => {
    const field = fields.get(name);
    if (field === undefined) throw unknownColumn(name, namesOf(schema), subject);
    return field;
  });
}

/** Checks an argument that is one column name or a list of them. */
export function columnList(schema: Schema, columns: string | readonly string[], subject: string): string[] {
  const names = typeof columns === 'string' ? [columns] : columns;
  if (!Array.isArray(names) || names.length === 0 || names.some((name) => typeof name !== 'string')) {
    throw new TypeError(`${subject}: expected a column name or a list of them, such as ['a', 'b'].`);
  }
  requireColumns(schema, names, subject);
  return [...new Set(names)];
}

/** A name for a temporary column that does not clash with the schema's. */
export function unusedName(schema: Schema, wanted: string): string {
  return namesOf(schema).includes(wanted) ? unusedName(schema, `${wanted}_`) : wanted;
}
