/**
 * Proves that running a query on each partition gives the same rows, in total, as running it on the whole table.
 *
 * Each intermediate relation is either the same in every partition, like a VALUES list, or partitioned, with a share of
 * its rows in each. A step may combine rows of a partitioned relation only if they agree in every key of `partitionBy`,
 * since only such rows are sure to be in one partition. A query that cannot be proved local is refused.
 */

import { unknownTable, unrepeatable } from './allowlist.ts';
import {
  asTable,
  knownPrefix,
  lookUp,
  MANY,
  outputsOf,
  referencedColumn,
  type SqlColumn,
  withoutKeys,
} from './columns.ts';
import { namesClock, type SqlFunctions } from './functions.ts';
import { checkOrderIsGiven } from './order.ts';
import {
  equated,
  ofJoin,
  ofSetOperation,
  type QueryContext,
  type Relation,
  requireKeys,
  shownName,
  traitsOf,
} from './relation.ts';
import {
  type Expression,
  expressionsOf,
  type FromClause,
  foldCase,
  INSTEAD_OF_PIVOT,
  type Query,
  QueryRefusal,
  referenceOf,
  type Select,
  SHARD,
} from './syntax.ts';

export function checkLocality(
  query: Query,
  columns: readonly string[],
  keys: readonly string[],
  catalogue: SqlFunctions,
): void {
  const shard = columns.map((name) => ({
    name: foldCase(name),
    key: keys.includes(name) ? keys.indexOf(name) : undefined,
  }));
  const tables = new Map([[SHARD, { isPartitioned: true, isInOrder: true, columns: shard }]]);
  if (!ofQuery(query, { keys, catalogue, tables }).isPartitioned) {
    throw new QueryRefusal(`the query does not read FROM ${SHARD}, so every partition would give the same rows.`);
  }
  if (!query.modifiers.some(({ type }) => type === 'ORDER_MODIFIER')) return;
  // Without its ORDER BY, DISTINCT ON would keep other rows.
  const fix = query.modifiers.some(({ distinct_on_targets }) => distinct_on_targets?.length)
    ? 'If it is there for DISTINCT ON, put the whole query inside SELECT * FROM (…).'
    : 'Leave it out, and call sortValues on the result.';
  throw new QueryRefusal(`ORDER BY would sort each partition by itself. ${fix}`);
}

function ofQuery(query: Query, around: QueryContext): Relation {
  const tables = new Map(around.tables);
  const context = { ...around, tables };
  for (const { key, value } of query.cte_map.map) {
    if (tables.has(foldCase(key)))
      throw new QueryRefusal(`WITH gives the name "${key}" to a second table. Choose another.`);
    const relation = ofQuery(value.query.node, nested(context));
    tables.set(foldCase(key), { ...relation, columns: asTable(relation.columns, key, value.aliases) });
  }
  const ofSide = (side: Query): Relation => ofQuery(side, nested(context));
  if (query.type !== 'SELECT_NODE') checkParts(expressionsOf(query.modifiers), [], context);
  const result =
    query.type === 'SELECT_NODE'
      ? ofSelect(query, context)
      : ofSetOperation(query, ofSide(query.left), ofSide(query.right), context);
  if (!result.isPartitioned) return { isPartitioned: false, columns: withoutKeys(result.columns) };
  if (query.modifiers.some(({ type }) => type !== 'ORDER_MODIFIER' && type !== 'DISTINCT_MODIFIER')) {
    throw new QueryRefusal(
      'LIMIT and OFFSET would count the rows of each partition. Call head or sample on the result, or keep some ' +
        'rows of each key with QUALIFY row_number() OVER (PARTITION BY … ORDER BY …) <= n.',
    );
  }
  return { ...result, isInOrder: result.isInOrder && query.modifiers.length === 0 };
}

/** A subquery in FROM or WITH can still name the outer query's columns, but other tables may hide them from it. */
function nested(context: QueryContext): QueryContext {
  return { ...context, outer: context.outer && [] };
}

function ofSelect(select: Select, context: QueryContext): Relation {
  const read = ofSource(select.from_table, context);
  // DuckDB runs a subquery as a join, and the sizes of the two sides decide the order of the rows.
  const hasSubquery = expressionsOf([select.where_clause, select.select_list, select.group_expressions]).some(
    (part) => part.class === 'SUBQUERY',
  );
  const source = hasSubquery ? { ...read, isInOrder: false } : read;
  const from = isCorrelatedOnKeys(select, source, context) ? { ...source, isPartitioned: false } : source;
  const inputs = groupedColumns(select, from.columns);
  const outputs = outputsOf(select.select_list, inputs);
  const parts = expressionsOf([select.select_list, select.having, select.qualify, select.modifiers]);
  checkParts(expressionsOf([select.where_clause, select.group_expressions]), from.columns, context);
  checkParts(parts, inputs, context);
  // Even when all the needed rows are local, their order can depend on the rest of the partition.
  if (source.isPartitioned) checkOrderIsGiven(select, parts, source, context);
  if (!from.isPartitioned) return { isPartitioned: false, columns: outputs };

  const isGrouped = checkGrouping(select, parts, inputs, outputs, context);
  const meaning = (expression: Expression): SqlColumn | undefined => resolveName(expression, inputs, outputs);
  const windows = parts.filter((part) => part.class === 'WINDOW');
  for (const { function_name, partitions } of windows) {
    requireKeys(partitions.map(meaning), `the window of ${function_name}()`, 'PARTITION BY', context);
  }
  for (const { distinct_on_targets: targets } of select.modifiers) {
    if (targets?.length === 0) requireKeys(outputs, 'DISTINCT', 'select', context);
    // DISTINCT ON resolves names against the select list first, so all of its names must be known.
    else if (targets)
      requireKeys(knownPrefix(outputs) === outputs ? targets.map(meaning) : [], 'DISTINCT ON', 'list', context);
  }
  return { isPartitioned: true, columns: outputs, isInOrder: from.isInOrder && !isGrouped && windows.length === 0 };
}

/** A name may be a column of the input or of the select list. If it is both, it is a key only if both are. */
function resolveName(
  expression: Expression,
  inputs: readonly SqlColumn[],
  outputs: readonly SqlColumn[],
): SqlColumn | undefined {
  if (expression.class !== 'COLUMN_REF') return undefined;
  const input = referencedColumn(expression, inputs);
  if (expression.column_names.length > 1) return input;
  const name = foldCase(expression.column_names[0]);
  const aliased = outputs.filter((output) => output.name === name);
  const column = input ?? (mayHave(inputs, name) ? undefined : aliased[0]);
  return aliased.every(({ key }) => key === column?.key) ? column : undefined;
}

function mayHave(columns: readonly SqlColumn[], name: string): boolean {
  return columns.some((column) => column.isMany || column.name === name || column.table === name);
}

/**
 * ROLLUP, CUBE and GROUPING SETS put nulls in a column that some grouping set omits, so the column is no longer a key.
 * That holds even if the set has the column under another spelling, as in GROUP BY shard.k, ROLLUP (k).
 */
function groupedColumns(select: Select, columns: readonly SqlColumn[]): readonly SqlColumn[] {
  const { group_sets, group_expressions } = select;
  if (group_sets.length <= 1) return columns;
  const outputs = outputsOf(select.select_list, columns);
  const isInAll = (_: Expression, index: number): boolean => group_sets.every((set) => set.includes(index));
  const always = group_expressions.filter(isInAll).map((expression) => referencedColumn(expression, columns));
  const sometimes = group_expressions
    .filter((expression, index) => !isInAll(expression, index))
    .filter((expression) => ['COLUMN_REF', 'CONSTANT', 'POSITIONAL_REFERENCE'].includes(expression.class))
    .map((expression) => groupedBy(expression, columns, outputs));
  const isKept = (column: SqlColumn): boolean =>
    always.includes(column) && sometimes.every((other) => other !== undefined && other.key !== column.key);
  return columns.map((column) => (isKept(column) ? column : { ...column, key: undefined }));
}

function groupedBy(
  expression: Expression,
  inputs: readonly SqlColumn[],
  outputs: readonly SqlColumn[],
): SqlColumn | undefined {
  const isPlace = expression.class === 'CONSTANT' && expression.value.type.id === 'INTEGER';
  if (isPlace) return knownPrefix(outputs)[Number(expression.value.value) - 1];
  return referencedColumn(expression, inputs) ?? resolveName(expression, inputs, outputs);
}

/** Returns whether the query groups. */
function checkGrouping(
  select: Select,
  parts: readonly Expression[],
  inputs: readonly SqlColumn[],
  outputs: readonly SqlColumn[],
  context: QueryContext,
): boolean {
  if (select.aggregate_handling === 'FORCE_AGGREGATES') {
    requireKeys(outputs, 'GROUP BY ALL', 'select', context);
    return true;
  }
  const what = select.group_sets.length > 1 ? 'a total of ROLLUP, CUBE or GROUPING SETS' : 'GROUP BY';
  for (const set of select.group_sets) {
    const columns = set.map((index) => groupedBy(select.group_expressions[index], inputs, outputs));
    requireKeys(columns, what, select.group_sets.length > 1 ? 'group every set by' : 'GROUP BY', context);
  }
  if (select.group_sets.length > 0) return true;
  const total = parts.find((part) => part.class === 'FUNCTION' && traitsOf(part, context)?.aggregates);
  if (total === undefined && select.having === null) return false;
  if (context.outer) throw uncorrelated();
  throw new QueryRefusal(
    `${total?.class === 'FUNCTION' ? `${shownName(total)}()` : 'HAVING'} without GROUP BY would give a total for each ` +
      "partition. For one total use groupBy([], …), or GROUP BY the columns of partitionBy for each key's.",
  );
}

function uncorrelated(): QueryRefusal {
  return new QueryRefusal(
    'a subquery would see only the rows of one partition. Tie it to the outer row by every column of ' +
      `partitionBy, as in FROM ${SHARD} b WHERE b.key = a.key, or compute its value first and pass it in \`params\`.`,
  );
}

/** The checks that apply to an expression in any clause. */
function checkParts(parts: readonly Expression[], columns: readonly SqlColumn[], context: QueryContext): void {
  const isOwn = (part: Expression): boolean =>
    referenceOf(part).length === 0 || lookUp(columns, referenceOf(part)) !== undefined;
  for (const part of parts) {
    if (namesClock(part) && !isOwn(part)) throw unrepeatable(referenceOf(part).join('.'));
    if (part.class === 'SUBQUERY' && ofQuery(part.subquery.node, { ...context, outer: columns }).isPartitioned) {
      throw uncorrelated();
    }
    // In SQL, an aggregate of the outer query's columns belongs to the outer query, and makes that query aggregate.
    const isInnerAggregate = context.outer && part.class === 'FUNCTION' && traitsOf(part, context)?.aggregates;
    if (isInnerAggregate && !expressionsOf(part).every((inner) => inner.class !== 'SUBQUERY' && isOwn(inner))) {
      throw new QueryRefusal(
        `${shownName(part)}() in a subquery may aggregate the outer query's rows. ` +
          "Give it only columns of the subquery's own FROM.",
      );
    }
  }
}

/**
 * Whether a subquery is correlated on every key. If so, all the rows that it needs are in the outer row's partition.
 */
function isCorrelatedOnKeys(select: Select, from: Relation, { keys, outer }: QueryContext): boolean {
  if (outer === undefined || keys.length === 0) return false;
  const ofOuter = (expression: Expression): SqlColumn | undefined => {
    const [table, name] = referenceOf(expression);
    return name === undefined || mayHave(from.columns, foldCase(table))
      ? undefined
      : referencedColumn(expression, outer);
  };
  const tied = equated(select.where_clause, (expression) => referencedColumn(expression, from.columns), ofOuter);
  return keys.every((_, key) => tied.some((column) => column?.key === key));
}

function ofSource(source: FromClause, context: QueryContext): Relation {
  const named = (relation: Relation, name = ''): Relation => ({
    ...relation,
    columns: asTable(relation.columns, source.alias || name, source.column_name_alias),
  });
  switch (source.type) {
    case 'EMPTY':
      return { isPartitioned: false, columns: [] };
    case 'BASE_TABLE': {
      const table = context.tables.get(foldCase(source.table_name));
      if (table === undefined) throw unknownTable(source.table_name);
      // DuckDB may materialise a WITH table, in any order.
      const isInOrder = table.isInOrder && foldCase(source.table_name) === SHARD;
      return named({ ...table, isInOrder }, source.table_name);
    }
    case 'SUBQUERY':
      return named(ofQuery(source.subquery.node, nested(context)));
    case 'JOIN': {
      const [left, right] = [ofSource(source.left, context), ofSource(source.right, context)];
      checkParts(expressionsOf(source.condition), withoutKeys([...left.columns, ...right.columns]), context);
      return ofJoin(source, left, right, context);
    }
    case 'PIVOT': {
      if (source.aggregates.length > 0) throw new QueryRefusal(`PIVOT is not checked. ${INSTEAD_OF_PIVOT}`);
      checkParts(expressionsOf(source.pivots), [], context);
      return { isPartitioned: ofSource(source.source, context).isPartitioned, columns: [MANY] };
    }
    default:
      checkParts(expressionsOf(source), [], context);
      return named({ isPartitioned: false, columns: [MANY] });
  }
}
