/** A query as DuckDB's own parser sees it: the parts of the output of `json_serialize_sql` that are read. */
import type { Database } from '../../duckdb/database.ts';

/** The one table that a query can read. */
export const SHARD = 'shard';

export const INSTEAD_OF_PIVOT = 'Write PIVOT as GROUP BY, with aggregates like sum(x) FILTER (WHERE …).';

/** Why a query cannot be run, and what to do instead. */
export class QueryRefusal extends Error {}

export interface Statement {
  readonly node: Query;
  readonly named_param_map: readonly { readonly key: string }[];
}

export type Query = Select | SetOperation;

interface QueryBase {
  readonly modifiers: readonly { readonly type: string; readonly distinct_on_targets?: readonly Expression[] }[];
  readonly cte_map: { readonly map: readonly CommonTable[] };
}

interface CommonTable {
  readonly key: string;
  readonly value: { readonly aliases: readonly string[]; readonly query: Statement };
}

export interface Select extends QueryBase {
  readonly type: 'SELECT_NODE';
  readonly select_list: readonly Expression[];
  readonly from_table: FromClause;
  readonly where_clause: Expression | null;
  readonly group_expressions: readonly Expression[];
  /** Indices into `group_expressions`. There are several sets under ROLLUP, CUBE and GROUPING SETS. */
  readonly group_sets: readonly (readonly number[])[];
  /** `FORCE_AGGREGATES` is GROUP BY ALL. */
  readonly aggregate_handling: string;
  readonly having: Expression | null;
  readonly qualify: Expression | null;
}

export interface SetOperation extends QueryBase {
  readonly type: 'SET_OPERATION_NODE';
  readonly setop_type: 'UNION' | 'UNION_BY_NAME' | 'EXCEPT' | 'INTERSECT';
  readonly setop_all: boolean;
  readonly left: Query;
  readonly right: Query;
}

export type FromClause = { readonly alias: string; readonly column_name_alias?: readonly string[] } & (
  | { readonly type: 'BASE_TABLE'; readonly table_name: string }
  | { readonly type: 'SUBQUERY'; readonly subquery: Statement }
  | { readonly type: 'PIVOT'; readonly source: FromClause; readonly pivots: unknown; readonly aggregates: unknown[] }
  | { readonly type: 'EMPTY' | 'EXPRESSION_LIST' | 'TABLE_FUNCTION' }
  | Join
);

export interface Join {
  readonly type: 'JOIN';
  readonly left: FromClause;
  readonly right: FromClause;
  readonly join_type: string;
  readonly ref_type: string;
  readonly condition: Expression | null;
  readonly using_columns: readonly string[];
}

export type Expression = { readonly type: string; readonly alias: string } & (
  | { readonly class: 'COLUMN_REF'; readonly column_names: readonly string[] }
  | { readonly class: 'CONSTANT'; readonly value: { readonly type: { readonly id: string }; readonly value: unknown } }
  | { readonly class: 'COMPARISON'; readonly left: Expression; readonly right: Expression }
  | { readonly class: 'CONJUNCTION'; readonly children: readonly Expression[] }
  | { readonly class: 'SUBQUERY'; readonly subquery: Statement; readonly child: Expression | null }
  | FunctionCall
  | WindowCall
  | Star
);

export interface FunctionCall {
  readonly class: 'FUNCTION';
  readonly function_name: string;
  /** In `name.upper()` the parser takes the column for a schema, and in `t.name.upper()` the table for a catalog. */
  readonly schema: string;
  readonly catalog: string;
  readonly children: readonly Expression[];
  readonly distinct: boolean;
  readonly order_bys: { readonly orders: readonly unknown[] };
}

export interface WindowCall {
  readonly class: 'WINDOW';
  readonly function_name: string;
  readonly children: readonly Expression[];
  readonly partitions: readonly Expression[];
  readonly orders: readonly unknown[];
  readonly arg_orders: readonly unknown[];
  /** The frame's bounds, such as `EXPR_PRECEDING_ROWS`. */
  readonly start: string;
  readonly end: string;
}

export interface Star {
  readonly class: 'STAR';
  readonly relation_name: string;
  /** Whether it is `COLUMNS(…)`. */
  readonly columns: boolean;
  readonly exclude_list: readonly string[];
  readonly qualified_exclude_list: readonly unknown[];
  readonly replace_list: readonly { readonly key: string }[];
  readonly rename_list: readonly unknown[];
}

/** Any node of the syntax tree, for checks that do not depend on its position. */
export type SyntaxNode = Readonly<Record<string, unknown>>;

type Parsed =
  | { readonly error: false; readonly statements: readonly Statement[] }
  | { readonly error: true; readonly error_type: string; readonly error_message: string };

export function decodeParsed(json: string): Parsed {
  // DuckDB writes a number past the range of a double, such as 1e999, as a bare word, which is not JSON.
  return JSON.parse(json.replace(/"value":-?Infinity\}/g, '"value":null}'));
}

export async function parse(database: Database, query: string): Promise<Statement> {
  const result = await database.query('SELECT json_serialize_sql($query::VARCHAR)', new Map([['query', query]]));
  const parsed = decodeParsed(result.getChildAt(0)?.get(0));
  if (parsed.error && !parsed.error_message.startsWith('Only SELECT')) {
    throw new QueryRefusal(`DuckDB cannot parse the query: ${parsed.error_message}.`);
  }
  if (!parsed.error && parsed.statements.length === 1) return parsed.statements[0];
  // DuckDB turns a PIVOT that must find its own columns into several statements.
  const advice = /\bpivot\b/i.test(query) ? ` ${INSTEAD_OF_PIVOT}` : '';
  throw new QueryRefusal(`the query must be one SELECT statement, as in SELECT * FROM ${SHARD}.${advice}`);
}

/** Every object in a tree, parents first. `enters` says whether to look inside one. */
export function* nodesOf(tree: unknown, enters: (node: SyntaxNode) => boolean = () => true): Generator<SyntaxNode> {
  const pending = [tree];
  while (pending.length > 0) {
    const next = pending.pop();
    if (typeof next !== 'object' || next === null) continue;
    if (!Array.isArray(next)) yield next as SyntaxNode;
    if (Array.isArray(next) || enters(next as SyntaxNode))
      for (const part of Object.values(next).reverse()) pending.push(part);
  }
}

/** The expressions of one query level: a subquery is among them, but what is inside it is not. */
export function expressionsOf(tree: unknown): Expression[] {
  return [...nodesOf(tree, (node) => !('node' in node))].filter((node) => 'class' in node) as unknown as Expression[];
}

/** The parts of the column name that this node itself refers to, or none. */
export function referenceOf(expression: Expression): readonly string[] {
  if (expression.class === 'COLUMN_REF') return expression.column_names;
  // The parser itself puts `main` before the functions that stand for syntax, such as `[1, 2]`.
  if (expression.class !== 'FUNCTION' || expression.schema === 'main') return [];
  return [expression.catalog, expression.schema].filter((part) => part !== '');
}

/** The conditions that must all hold. */
export function conjunctsOf(condition: Expression | null): Expression[] {
  if (condition === null) return [];
  const isAnd = condition.class === 'CONJUNCTION' && condition.type === 'CONJUNCTION_AND';
  return isAnd ? condition.children.flatMap(conjunctsOf) : [condition];
}

/** DuckDB ignores the case of names, but only in ASCII. */
export function foldCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}
