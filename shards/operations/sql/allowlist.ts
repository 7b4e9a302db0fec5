/** The allowlist of tables, functions and syntax. Anything that a later DuckDB adds is refused. */
import { closestName } from '../../../src/options/closest-name.ts';
import { isPureCall, type SqlFunctions } from './functions.ts';
import {
  type Expression,
  type FromClause,
  type FunctionCall,
  foldCase,
  nodesOf,
  type Query,
  QueryRefusal,
  referenceOf,
  SHARD,
  type Statement,
  type SyntaxNode,
} from './syntax.ts';

const QUERIES = ['SELECT_NODE', 'SET_OPERATION_NODE'];
const SOURCES = ['BASE_TABLE', 'SUBQUERY', 'JOIN', 'PIVOT', 'EMPTY', 'EXPRESSION_LIST', 'TABLE_FUNCTION'];
const TABLE_FUNCTIONS = ['unnest', 'range', 'generate_series', 'json_each', 'json_tree'];
const EXPRESSIONS = [
  ...['BETWEEN', 'CASE', 'CAST', 'COLLATE', 'COLUMN_REF', 'COMPARISON', 'CONJUNCTION', 'CONSTANT', 'FUNCTION'],
  ...['LAMBDA', 'OPERATOR', 'PARAMETER', 'POSITIONAL_REFERENCE', 'STAR', 'SUBQUERY', 'TYPE', 'WINDOW'],
];

export function checkAllowed(statement: Statement, catalogue: SqlFunctions): void {
  const nodes = [...nodesOf(statement)];
  const queries = nodes.filter((node) => 'cte_map' in node) as unknown as Query[];
  const tables = [SHARD, ...queries.flatMap(({ cte_map }) => cte_map.map.map(({ key }) => foldCase(key)))];
  const tableCalls = new Set(nodes.map((node) => node.function));
  for (const node of nodes) {
    if (node.sample)
      throw new QueryRefusal('a sample of each partition is not a sample of the table. Call sample() instead.');
    if ('cte_map' in node) requireKnown(QUERIES, node.type);
    // Only query nodes and FROM sources have a `sample` property.
    else if ('sample' in node) checkSource(node, tables);
    else if ('class' in node && !tableCalls.has(node)) checkExpression(node as unknown as Expression, catalogue);
  }
}

function requireKnown(known: readonly string[], kind: unknown): void {
  if (known.includes(kind as string)) return;
  const what = kind === 'RECURSIVE_CTE_NODE' ? 'WITH RECURSIVE' : `this kind of SQL (${kind})`;
  throw new QueryRefusal(
    `${what} cannot be checked against the partitioning. Write it another way, or use transformShard.`,
  );
}

export function unknownTable(name: string): QueryRefusal {
  return new QueryRefusal(
    `there is no table "${name}". A query reads the table ${SHARD}, and no files. Bring other data in with merge.`,
  );
}

function checkSource(node: SyntaxNode, tables: readonly string[]): void {
  requireKnown(SOURCES, node.type);
  if (node.type === 'BASE_TABLE') {
    const name = [node.catalog_name, node.schema_name, node.table_name].filter(Boolean).join('.');
    if (node.schema_name || node.at_clause || !tables.includes(foldCase(name))) throw unknownTable(name);
  }
  if (node.type !== 'TABLE_FUNCTION') return;
  const name = (node.function as FunctionCall).function_name;
  if (TABLE_FUNCTIONS.includes(foldCase(name))) return;
  throw new QueryRefusal(
    `${name}() cannot stand in FROM, where the functions are ${TABLE_FUNCTIONS.join(', ')}. ` +
      'A query reads no files: read them with a reader, and merge.',
  );
}

function checkExpression(expression: Expression, catalogue: SqlFunctions): void {
  requireKnown(EXPRESSIONS, expression.class);
  if (expression.class !== 'FUNCTION' && expression.class !== 'WINDOW') return;
  const name = foldCase(expression.function_name);
  if (!catalogue.has(name)) {
    const guess = closestName(name, [...catalogue.keys()]);
    throw new QueryRefusal(`there is no function ${name}().${guess === undefined ? '' : ` Did you mean ${guess}()?`}`);
  }
  if (!isPureCall(catalogue, name, expression.children.length + Math.sign(referenceOf(expression).length))) {
    throw unrepeatable(`${name}()`);
  }
}

export function unrepeatable(what: string): QueryRefusal {
  return new QueryRefusal(
    `${what} can differ from one partition or run to the next, so a lost partition could not be rebuilt. ` +
      'Pass a time or a setting in `params`, and derive random numbers from the row, as in hash(id, $seed).',
  );
}

/** The columns that the query may read. The others need not be shuffled or handed to DuckDB. */
export function columnsRead(statement: Statement, columns: readonly string[]): string[] {
  const nodes = [...nodesOf(statement)];
  const references = nodes.flatMap((node) => ('class' in node ? [referenceOf(node as unknown as Expression)] : []));
  const joinedOn = nodes.flatMap((node) => (node.using_columns as string[] | undefined) ?? []);
  const named = new Set([...references.flat(), ...joinedOn].map(foldCase));
  // A table's name by itself is its whole row, as a struct.
  const lastParts = new Set(references.map((parts) => foldCase(parts.at(-1) ?? '')));
  const readsAll = (node: SyntaxNode): boolean => {
    if (node.class === 'STAR' || node.class === 'POSITIONAL_REFERENCE' || node.type === 'PIVOT') return true;
    const source = node as unknown as FromClause;
    if (source.type !== 'BASE_TABLE') return false;
    return Boolean(source.column_name_alias?.length) || lastParts.has(foldCase(source.alias || source.table_name));
  };
  return columns.filter(nodes.some(readsAll) ? () => true : (column) => named.has(foldCase(column)));
}
