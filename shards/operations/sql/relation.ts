/**
 * What the locality check tracks for each relation, and its rules for joins, set operations and other combined rows.
 */

import {
  asTable,
  joinedColumns,
  knownPrefix,
  lookUp,
  MANY,
  referencedColumn,
  type SqlColumn,
  withoutKeys,
} from './columns.ts';
import type { SqlFunctions, Traits } from './functions.ts';
import { conjunctsOf, type Expression, foldCase, type Join, QueryRefusal, type SetOperation, SHARD } from './syntax.ts';

export interface Relation {
  /** Each partition has a share of the rows. Otherwise every partition has the same rows. */
  readonly isPartitioned: boolean;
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
  return catalogue.get(foldCase(call.function_name));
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

function commonColumn(one: SqlColumn | undefined, other: SqlColumn | undefined): SqlColumn | undefined {
  return one?.key === other?.key ? one : undefined;
}

/** For each kind of join, the sides whose unmatched rows are kept. */
const KEEPS_UNMATCHED: Readonly<Record<string, readonly ('left' | 'right')[]>> = {
  INNER: [],
  LEFT: ['left'],
  RIGHT: ['right'],
  FULL: ['left', 'right'],
  SEMI: [],
  ANTI: ['left'],
};

export function ofJoin(join: Join, left: Relation, right: Relation, context: QueryContext): Relation {
  const kept = KEEPS_UNMATCHED[join.join_type];
  if (kept === undefined || !['REGULAR', 'CROSS', 'ASOF'].includes(join.ref_type)) {
    throw new QueryRefusal(`a ${kept ? join.ref_type : join.join_type} join is not checked. Join with ON or USING.`);
  }
  const both = [...left.columns, ...right.columns];
  const shared = (name: string): SqlColumn | undefined =>
    commonColumn(lookUp(left.columns, [name]), lookUp(right.columns, [name]));
  const onlyFilters = join.join_type === 'SEMI' || join.join_type === 'ANTI';

  if (left.isPartitioned && right.isPartitioned) {
    const within = (side: Relation) => (expression: Expression) => {
      const column = referencedColumn(expression, both);
      return column && side.columns.includes(column) ? column : undefined;
    };
    // ASOF takes the last column of USING for the inequality.
    const using = join.ref_type === 'ASOF' ? join.using_columns.slice(0, -1) : join.using_columns;
    const matched = [...using.map(shared), ...equated(join.condition, within(left), within(right))];
    requireKeys(matched, 'the join', 'JOIN … USING', context);
  } else if (left.isPartitioned !== right.isPartitioned) {
    const fixed = left.isPartitioned ? 'right' : 'left';
    if (kept.includes(fixed) || (fixed === 'left' && (onlyFilters || join.ref_type === 'ASOF'))) {
      throw new QueryRefusal(
        `the join would look for the matches of its ${fixed} side in one partition at a time. ` +
          `Put ${SHARD} on the left of an inner or left join, or use merge.`,
      );
    }
  }

  const isPartitioned = left.isPartitioned || right.isPartitioned;
  if (onlyFilters) return { isPartitioned, columns: left.columns };
  // Where a row matches nothing, the other side's keys are null.
  const leftColumns = kept.includes('right') ? withoutKeys(left.columns) : left.columns;
  const rightColumns = kept.includes('left') ? withoutKeys(right.columns) : right.columns;
  const merge = (name: string): number | undefined =>
    (kept.length === 2 ? shared(name) : lookUp((kept[0] === 'right' ? right : left).columns, [name]))?.key;
  return { isPartitioned, columns: joinedColumns(leftColumns, rightColumns, join.using_columns, merge) };
}

export function ofSetOperation(
  operation: SetOperation,
  left: Relation,
  right: Relation,
  context: QueryContext,
): Relation {
  const name = operation.setop_type.replaceAll('_', ' ');
  if (left.isPartitioned !== right.isPartitioned) {
    throw new QueryRefusal(
      `one side of ${name} does not read ${SHARD}, and would count once for each partition. ` +
        'Add rows with union, or filter them with WHERE.',
    );
  }
  const isByName = operation.setop_type === 'UNION_BY_NAME';
  const [ours, theirs] = [left, right].map(({ columns }) => knownPrefix(isByName ? asTable(columns, '') : columns));
  const columns: SqlColumn[] = ours.map((column, index) => ({
    name: column.name,
    key: commonColumn(column, isByName ? lookUp(theirs, [column.name ?? '']) : theirs[index])?.key,
  }));
  if (isByName || ours !== left.columns) columns.push(MANY);
  const onlyAppends = operation.setop_all && operation.setop_type.startsWith('UNION');
  if (left.isPartitioned && !onlyAppends) requireKeys(columns, name, 'select, on both sides,', context);
  return { isPartitioned: left.isPartitioned, columns };
}
