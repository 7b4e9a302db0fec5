import { inspect } from 'node:util';
import { type Data, DataType, type Field } from 'apache-arrow';
import { z } from 'zod';
import { checkOptions } from '../../../src/options/check.ts';
import { closestName } from '../../../src/options/closest-name.ts';
import { concatTables } from '../../arrow/concat.ts';
import { columnsOf, type NamedColumn, tableOf } from '../../arrow/table.ts';
import { rowRange } from '../../arrow/take.ts';
import { numberData } from '../../arrow/tensor.ts';
import { valuesOf } from '../../arrow/values.ts';
import { columnList, namesOf, repeatedName, requireColumns, unknownColumn } from '../../core/columns.ts';
import { Lineage } from '../../core/lineage.ts';
import { defaultPartitions } from '../../core/partitioning.ts';
import { builder } from '../../core/remote.ts';
import { inSteps } from '../../core/temporaries.ts';
import { project } from '../columns.ts';
import { firstRows } from '../read.ts';
import { AGGREGATE_NAMES, type AggregateName, type AggregateSql, accepts, aggregateSql } from './aggregates.ts';
import { merge } from './merge.ts';
import { keyNames, orderBy, queryTable } from './query.ts';
import { shuffleByRange } from './shuffle.ts';

/** `'count'` counts rows. The others name a function and its column, as in `{ mean: 'price' }`. */
export type Aggregate = 'count' | { readonly [Name in AggregateName]: Readonly<Record<Name, string>> }[AggregateName];

export interface GroupOptions {
  /** Appends each group's aggregates to its rows, instead of returning one row per group. */
  readonly join?: boolean;
}

/**
 * Float addition depends on order, and a rebuilt partition must have the same bits. Numbering the rows makes DuckDB
 * read them in order on one thread, at a tenth of the cost of ordered aggregates. The filter keeps the numbering from
 * being optimised away.
 */
const IN_ORDER = '(SELECT *, row_number() OVER () AS place FROM source) WHERE place > 0';

const groupOptions = z.strictObject({ join: z.boolean().default(false) });

/** DuckDB's time to plan a query grows with the square of its aggregates. */
const AGGREGATES_IN_A_QUERY = 64;

/** One aggregate's SELECT expressions, and the columns that they read. */
interface Terms {
  readonly terms: readonly string[];
  readonly reads: readonly string[];
}

export const aggregatePartition = builder<{
  keys: readonly string[];
  aggregates: readonly Terms[];
  names?: readonly string[];
}>('aggregatePartition', async (inputs, { keys, aggregates, names }, { context }) => {
  const table = concatTables(inputs);
  const all = new Map(columnsOf(table));
  const grouping = keys.length > 0 ? `GROUP BY ${keys} ORDER BY ${orderBy(keys.map(() => true))}` : '';
  const results: NamedColumn[] = [];
  // Every query returns the groups in key order, so the results' rows line up.
  for (let from = 0; from === 0 || from < aggregates.length; from += AGGREGATES_IN_A_QUERY) {
    const some = aggregates.slice(from, from + AGGREGATES_IN_A_QUERY);
    const read = [...new Set([...keys, ...some.flatMap(({ reads }) => reads)])];
    const columns = read.map((name): NamedColumn => [name, all.get(name) as Data]);
    // A count of all rows reads no column, but a SQL table needs one.
    const source = tableOf(columns.length > 0 ? columns : [['row', numberData(rowRange(0, table.numRows))]]);
    const selected = [...(from === 0 ? keys : []), ...some.flatMap(({ terms }) => terms)];
    const sql = `SELECT ${selected} FROM ${IN_ORDER} ${grouping}`;
    results.push(...columnsOf(await queryTable(context, 'source', source, sql)));
  }
  return tableOf(names ? results.map(([, data], index) => [names[index], data]) : results);
});

function parseAggregate(
  output: string,
  given: unknown,
  fields: ReadonlyMap<string, Field>,
): { name: AggregateName; field?: Field } {
  if (given === 'count') return { name: 'count' };
  const entries = typeof given === 'object' && given !== null ? Object.entries(given) : [];
  const [name, column] = entries[0] ?? [];
  const known = AGGREGATE_NAMES.find((candidate) => candidate === name);
  if (entries.length !== 1 || known === undefined || typeof column !== 'string') {
    const guess = known === undefined && name !== undefined && closestName(name, AGGREGATE_NAMES);
    throw new TypeError(
      `groupBy: "${output}" is ${inspect(given)}, but an aggregate is 'count', or a function and a column as in ` +
        `{ mean: 'price' }. ${guess ? `Did you mean "${guess}"?` : `The functions are ${AGGREGATE_NAMES.join(', ')}.`}`,
    );
  }
  const field = fields.get(column);
  if (field === undefined) throw unknownColumn(column, [...fields.keys()], 'groupBy');
  if (accepts(known, field.type)) return { name: known, field };
  throw new TypeError(`groupBy: ${known} needs numbers, but column "${column}" is ${field.type}.`);
}

/** Translates the aggregates to SQL over the columns `v0`, `v1`, ..., whose source names are in `columns`. */
function translate(
  source: Lineage,
  aggregates: object,
): { columns: string[]; sqls: (AggregateSql & Pick<Terms, 'reads'>)[] } {
  const fields = new Map(source.schema.fields.map((field) => [field.name, field]));
  const parsed = Object.entries(aggregates).map(([output, given]) => parseAggregate(output, given, fields));
  const columns = [...new Set(parsed.flatMap(({ field }) => field?.name ?? []))];
  const places = new Map(columns.map((name, place) => [name, place]));
  // A 32-bit count is a plain number in JavaScript.
  const countType = source.rows < 2 ** 31 ? 'INTEGER' : 'BIGINT';
  const sqls = parsed.map(({ name, field }, index) => {
    const column = field === undefined ? 'place' : `v${places.get(field.name)}`;
    const value = DataType.isFloat(field?.type) ? `(CASE WHEN NOT isnan(${column}) THEN ${column} END)` : column;
    const sql = aggregateSql(name, { value, type: field?.type, alias: `a${index}`, countType });
    return { ...sql, reads: field === undefined ? [] : [column] };
  });
  return { columns, sqls };
}

function aggregate(source: Lineage, keys: readonly string[], aggregates: object): Promise<Lineage> {
  const { driver } = source;
  const { columns, sqls } = translate(source, aggregates);
  const names = [...keys, ...Object.keys(aggregates)];
  const sqlKeys = keyNames(keys.length);
  const ordering = { keys: sqlKeys, ascending: keys.map(() => true), splitTies: false };
  const parts = sqls.flatMap(({ inParts, reads }) => (inParts ? { ...inParts, reads } : []));

  return inSteps([source], async (temporary) => {
    let rows = await temporary(
      project(source, [...keys, ...columns], [...sqlKeys, ...columns.map((_, at) => `v${at}`)]),
    );
    const inParts = parts.length === sqls.length;
    if (inParts) {
      const terms = parts.map(({ partials, reads }) => ({
        terms: Object.entries(partials).map(([alias, sql]) => `${sql} AS ${alias}`),
        reads,
      }));
      const partial = { keys: sqlKeys, aggregates: terms };
      rows = await temporary(rows.derive(aggregatePartition.on(driver, () => partial)));
    }
    const final = inParts
      ? parts.map(({ merged, partials }) => ({ terms: [merged], reads: Object.keys(partials) }))
      : sqls.map(({ whole, reads }) => ({ terms: [whole], reads }));
    const partitions = keys.length > 0 ? Math.min(source.sizes.length, defaultPartitions(rows.rows, rows.bytes)) : 1;
    // By range rather than by hash, which leaves the groups sorted.
    const inputs = await shuffleByRange(rows, ordering, partitions, temporary);
    return Lineage.build(driver, {
      partitions,
      inputs,
      build: aggregatePartition.on(driver, () => ({ keys: sqlKeys, aggregates: final, names })),
    });
  });
}

export function groupBy(
  source: Lineage,
  columns: string | readonly string[],
  aggregates: Readonly<Record<string, Aggregate>> = { count: 'count' },
  options?: GroupOptions,
): Promise<Lineage> {
  const { join } = checkOptions('groupBy', groupOptions, options);
  const isWhole = Array.isArray(columns) && columns.length === 0 && !join;
  const keys = isWhole ? [] : columnList(source.schema, columns, 'groupBy');
  const outputs = typeof aggregates === 'object' && !Array.isArray(aggregates) ? Object.keys(aggregates ?? {}) : [];
  if (outputs.length === 0) {
    throw new TypeError("groupBy: name the aggregates, as in { rows: 'count', meanPrice: { mean: 'price' } }.");
  }
  const taken = repeatedName([...outputs, ...(join ? namesOf(source.schema) : keys)]);
  if (taken !== undefined)
    throw new Error(`groupBy: the aggregate "${taken}" is named like a column. Choose another name.`);
  if (!join) return aggregate(source, keys, aggregates);
  return inSteps([source], async (temporary) => {
    const groups = await temporary(aggregate(source, keys, aggregates));
    return merge(source, groups, { on: keys, how: 'left' }, { nullsMatch: true });
  });
}

export function unique(source: Lineage, column: string): Promise<unknown[]> {
  if (typeof column !== 'string') throw new TypeError('unique: name one column. For several, use dropDuplicates.');
  requireColumns(source.schema, [column], 'unique');
  return inSteps([source], async (temporary) => {
    const groups = await temporary(aggregate(source, [column], {}));
    return valuesOf(columnsOf(await firstRows(groups, groups.rows))[0][1]);
  });
}
