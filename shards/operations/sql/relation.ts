/**
 * What the locality check tracks for each relation, and its rules for joins, set operations and other combined rows.
 */
import type { SqlColumn } from './columns.ts';
import type { SqlFunctions, Traits } from './functions.ts';
import { conjunctsOf, type Expression, folded, QueryRefusal } from './syntax.ts';

export interface Relation {
  /** Each partition has a share of the rows. Otherwise every partition has the same rows. */
  readonly isSpread: boolean;
  readonly columns: readonly SqlColumn[];
  /** The rows are still in the source's order. After a join or a window, the order depends on the partitioning. */
  readonly isInOrder?: boolean;
}

export interface QueryContext {
  readonly keys: readonly string[];
  readonly catalogue: SqlFunctions;
  readonly tables: ReadonlyMap<string, Relation>;
  /** Inside a subquery of an expression: the columns of the query around it. */
  readonly outer?: readonly SqlColumn[];
}

/** Refuses the step `what` unless `found`, the columns in which its combined rows agree, include every key. */
export function requireKeys(
  found: readonly (SqlColumn | undefined)[],
  what: string,
  fix: string,
  { keys }: QueryContext,
): void {
  const missing = keys.filter((_, key) => !found.some((column) => column?.key === key));
  if (keys.length > 0 && missing.length === 0) return;
  const remedy =
    keys.length === 0
      ? `Pass \`partitionBy\`, with columns that you ${fix}.`
      : `${fix[0].toUpperCase()}${fix.slice(1)} ${missing.map((name) => `"${name}"`).join(', ')} too, unchanged, ` +
        'or choose another `partitionBy`.';
  throw new QueryRefusal(`${what} would see only the rows of one partition. ${remedy}`);
}

export function traitsOf(call: { readonly function_name: string }, { catalogue }: QueryContext): Traits | undefined {
  return catalogue.get(folded(call.function_name));
}

export function shownName({ function_name }: { readonly function_name: string }): string {
  return function_name === 'count_star' ? 'count' : function_name;
}

/** The columns whose key the condition equates between two sides. `one` and `other` resolve a name on each side. */
export function equated(
  condition: Expression | null,
  one: (expression: Expression) => SqlColumn | undefined,
  other: (expression: Expression) => SqlColumn | undefined,
): (SqlColumn | undefined)[] {
  return conjunctsOf(condition).flatMap((part) => {
    if (part.class !== 'COMPARISON' || !['COMPARE_EQUAL', 'COMPARE_NOT_DISTINCT_FROM'].includes(part.type)) return [];
    return [commonColumn(one(part.left), other(part.right)), commonColumn(one(part.right), other(part.left))];
  });
}

export function commonColumn(one: SqlColumn | undefined, other: SqlColumn | undefined): SqlColumn | undefined {
  return one?.key === other?.key ? one : undefined;
}
