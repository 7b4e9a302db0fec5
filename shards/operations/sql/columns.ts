/**
 * Tracks the partitioning keys through a query's column names. Losing track of a key is safe, since at worst a valid
 * query is refused. So wherever DuckDB might resolve a name differently, the column counts as not being a key.
 */
import { UNNESTS } from './functions.ts';
import { type Expression, expressionsOf, foldCase, type Star } from './syntax.ts';

/** Names are case-folded. */
export interface SqlColumn {
  /** Absent for an expression that DuckDB names by its text. */
  readonly name?: string;
  readonly table?: string;
  /** If the column holds a key unchanged, that key's index in `partitionBy`. */
  readonly key?: number;
  /** One side's copy of a USING column. It must be qualified by its table, and `*` omits it. */
  readonly isHidden?: boolean;
  /** Stands for any number of columns of unknown names, such as those of `COLUMNS('a.*')`. */
  readonly isMany?: boolean;
}

export const MANY: SqlColumn = { isMany: true };

export function withoutKeys(columns: readonly SqlColumn[]): SqlColumn[] {
  return columns.map((column) => ({ ...column, key: undefined }));
}

/** Resolves a name to a column, or to undefined if that is uncertain. */
export function lookUp(columns: readonly SqlColumn[], parts: readonly string[]): SqlColumn | undefined {
  const [name, table] = parts.map(foldCase).reverse();
  const matches = columns.filter(
    (column) => column.name === name && (table === undefined ? !column.isHidden : column.table === table),
  );
  return parts.length > 0 && parts.length <= 2 && matches.length === 1 ? matches[0] : undefined;
}

export function referencedColumn(expression: Expression, columns: readonly SqlColumn[]): SqlColumn | undefined {
  return expression.class === 'COLUMN_REF' ? lookUp(columns, expression.column_names) : undefined;
}

/** The columns before the first `MANY`, whose positions are known. */
export function knownPrefix(columns: readonly SqlColumn[]): readonly SqlColumn[] {
  const end = columns.findIndex(({ isMany }) => isMany);
  return end < 0 ? columns : columns.slice(0, end);
}

/** A query's result as a table. DuckDB renames duplicates, so every name after an unknown one is unknown too. */
export function asTable(outputs: readonly SqlColumn[], table: string, aliases: readonly string[] = []): SqlColumn[] {
  const known = knownPrefix(outputs);
  const columns: SqlColumn[] = [];
  const taken = new Set<string>();
  for (let index = 0; index < Math.max(known.length, aliases.length); index++) {
    const name = index < aliases.length ? foldCase(aliases[index]) : known[index].name;
    if (name === undefined || taken.has(name)) break;
    taken.add(name);
    columns.push({ name, table: foldCase(table), key: known[index]?.key });
  }
  const isWhole = known === outputs && columns.length === outputs.length;
  return isWhole ? columns : [...columns, { ...MANY, table: foldCase(table) }];
}

/** The columns of a select list. */
export function outputsOf(items: readonly Expression[], inputs: readonly SqlColumn[]): SqlColumn[] {
  return items.flatMap((item) => {
    if (item.class === 'STAR') return item.alias === '' ? expand(item, inputs) : [MANY];
    if (expressionsOf(item).some(mayBeSeveral)) return [MANY];
    const name = item.alias || (item.class === 'COLUMN_REF' ? item.column_names.at(-1) : undefined);
    return [{ name: name && foldCase(name), key: referencedColumn(item, inputs)?.key }];
  });
}

function mayBeSeveral(part: Expression): boolean {
  return part.class === 'STAR' || (part.class === 'FUNCTION' && UNNESTS.includes(foldCase(part.function_name)));
}

function expand(star: Star, inputs: readonly SqlColumn[]): SqlColumn[] {
  const table = foldCase(star.relation_name);
  const chosen = inputs.filter((column) => (table === '' ? !column.isHidden : column.table === table));
  if (star.columns || star.qualified_exclude_list.length + star.rename_list.length > 0) return [MANY];
  // A qualifier that names no table refers to a struct.
  if (chosen.length === 0) return [MANY];
  const excluded = star.exclude_list.map(foldCase);
  const replaced = star.replace_list.map(({ key }) => foldCase(key));
  return chosen
    .filter(({ name = '' }) => !excluded.includes(name))
    .map(({ name, key, isMany }) => ({ name, isMany, key: replaced.includes(name ?? '') ? undefined : key }));
}

/** The columns of a join. `merge` gives the key of a column in USING, from those of its two sides. */
export function joinedColumns(
  left: readonly SqlColumn[],
  right: readonly SqlColumn[],
  using: readonly string[],
  merge: (name: string) => number | undefined,
): SqlColumn[] {
  const names = using.map(foldCase);
  const isMerged = ({ name, isHidden }: SqlColumn): boolean => !isHidden && name !== undefined && names.includes(name);
  const hide = (column: SqlColumn): SqlColumn => (isMerged(column) ? { ...column, isHidden: true } : column);
  return [
    ...left.flatMap((column) =>
      isMerged(column) ? [{ name: column.name, key: merge(column.name as string) }, hide(column)] : [column],
    ),
    ...right.map(hide),
  ];
}
