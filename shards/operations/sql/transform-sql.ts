/** Runs a user's SQL on each partition, after proving that this gives the same rows as on the whole table. */

import { Schema, type Table } from 'apache-arrow';
import { z } from 'zod';
import { checkOptions } from '../../../src/options/check.ts';
import { withCommas } from '../../../src/wording/numbers.ts';
import { concatTables } from '../../arrow/concat.ts';
import { emptyTable } from '../../arrow/ipc.ts';
import { leastRowBytes } from '../../arrow/size.ts';
import { columnsOf, tableOf } from '../../arrow/table.ts';
import { columnList, namesOf } from '../../core/columns.ts';
import { Lineage } from '../../core/lineage.ts';
import { checkMemory, type MemoryLimit, ownMemoryLimit } from '../../core/memory-limit.ts';
import { builder, reporter } from '../../core/remote.ts';
import { inSteps } from '../../core/temporaries.ts';
import { type Database, withSealedDatabase } from '../../duckdb/database.ts';
import type { Parameters } from '../../duckdb/parameters.ts';
import { project } from '../columns.ts';
import { shuffleByHash } from '../relational/shuffle.ts';
import { checkAllowed, columnsRead } from './allowlist.ts';
import { catalogueOf, UNNESTS } from './functions.ts';
import { checkLocality } from './locality.ts';
import { foldCase, nodesOf, parse, QueryRefusal, SHARD, type Statement } from './syntax.ts';

type Scalar = string | number | bigint | boolean | Date | null;

export interface SqlOptions {
  /** Rows that agree in these columns are brought together first. The query may then group, join and window by them. */
  readonly partitionBy?: string | readonly string[];
  /** The values of `$name`, or a list for `?` and `$1`. An array among them is a SQL list. */
  readonly params?: Readonly<Record<string, Scalar | readonly Scalar[]>> | readonly (Scalar | readonly Scalar[])[];
}

const SUBJECT = 'transformSql';

function isScalar(value: unknown): boolean {
  if (typeof value === 'bigint') return value === BigInt.asIntN(64, value);
  if (value instanceof Date) return !Number.isNaN(value.getTime());
  return value === null || ['string', 'number', 'boolean'].includes(typeof value);
}

function isParameter(value: unknown): boolean {
  if (!Array.isArray(value)) return isScalar(value);
  const kinds = new Set(value.filter((item) => item !== null).map((item) => typeof item));
  return kinds.size <= 1 && [...value].every(isScalar);
}

const parameter = z.custom<Scalar | Scalar[]>(isParameter, {
  error: 'a value is text, a number, a 64-bit bigint, a boolean, a Date, null, or an array of one of those kinds',
});

const sqlArguments = z.strictObject({
  query: z
    .string()
    .refine((query) => !query.includes('\0'), 'SQL ends at a NUL character, so pass that text in `params`'),
  params: z.record(z.string(), parameter),
});

const sqlOptions = z.strictObject({
  partitionBy: z.union([z.string(), z.array(z.string())]).optional(),
  params: z.unknown().optional(),
});

interface Request {
  readonly query: string;
  readonly parameters: Parameters;
}

async function loadShard(database: Database, table: Table): Promise<void> {
  await database.load('partition', table);
  // A view has no `rowid`, which would count within the partition.
  await database.run(`CREATE TEMP VIEW ${SHARD} AS FROM "partition"`);
}

function checkParameters({ named_param_map }: Statement, parameters: Parameters): void {
  const wanted = named_param_map.map(({ key }) => key);
  const given = [...parameters.keys()];
  const lacks = (names: string[]) => (name: string) => !names.map(foldCase).includes(foldCase(name));
  const duplicate = given.find((name, index) => !lacks(given.slice(0, index))(name));
  if (duplicate !== undefined)
    throw new QueryRefusal(`params has $${duplicate} twice, since SQL ignores case. Rename one.`);
  const missing = wanted.find(lacks(given));
  if (missing !== undefined)
    throw new QueryRefusal(`the query has the parameter $${missing}. Give its value in \`params\`.`);
  const unused = given.find(lacks(wanted));
  if (unused !== undefined) throw new QueryRefusal(`params has a value for $${unused}, which the query does not use.`);
}

function checkNamesDiffer(columns: readonly string[]): void {
  const seen = new Map<string, string>();
  for (const name of columns) {
    const duplicate = seen.get(foldCase(name));
    if (duplicate !== undefined)
      throw new QueryRefusal(`SQL cannot tell the columns "${duplicate}" and "${name}" apart. Rename one.`);
    seen.set(foldCase(name), name);
  }
}

/** Returns the columns that the query needs, and whether it can make more rows than it reads. */
async function review(
  database: Database,
  schema: Schema,
  request: Request,
  keys: readonly string[],
): Promise<{ columns: string[]; multiplies: boolean }> {
  const statement = await parse(database, request.query);
  const catalogue = await catalogueOf(database);
  checkAllowed(statement, catalogue);
  checkParameters(statement, request.parameters);
  const read = new Set([...columnsRead(statement, namesOf(schema)), ...keys]);
  // A SQL table needs a column, even if the query reads none.
  const fields = schema.fields.filter(({ name }, index) => read.has(name) || (read.size === 0 && index === 0));
  const columns = fields.map(({ name }) => name);
  checkNamesDiffer(columns);
  await loadShard(database, emptyTable(new Schema(fields)));
  // Before the locality check, which would report a mistyped key as a missing one.
  await database.check(request.query).catch((error: Error) => {
    throw new QueryRefusal(`${error.message}\nThe columns of ${SHARD} are ${namesOf(schema).slice(0, 50).join(', ')}.`);
  });
  checkLocality(statement.node, columns, keys, catalogue);
  return { columns, multiplies: canMultiplyRows(statement) };
}

/** Runs on an executor, so that the driver need not load DuckDB. A refusal is returned, as it is not a task failure. */
export const reviewQuery = reporter(
  'reviewQuery',
  (table, { keys, ...request }: Request & { keys: readonly string[] }, { context }) =>
    withSealedDatabase(context, (database) => review(database, table.schema, request, keys)).catch((error) => {
      if (error instanceof QueryRefusal) return { refusal: error.message };
      throw error;
    }),
);

export const queryPartition = builder<Request & { multiplies: boolean }>(
  'queryPartition',
  (inputs, { query, parameters, multiplies }, { context }) =>
    withSealedDatabase(context, async (database) => {
      const table = concatTables(inputs);
      await loadShard(database, table);
      if (multiplies)
        await checkResultSize(database, { query, parameters }, table.numRows, ownMemoryLimit(context.self));
      return tableOf(columnsOf(await database.query(query, parameters)));
    }),
);

export function transformSql(source: Lineage, query: string, options?: SqlOptions): Promise<Lineage> {
  const { driver, schema } = source;
  const { partitionBy, params = {} } = checkOptions(SUBJECT, sqlOptions, options);
  const named = Array.isArray(params) ? Object.fromEntries(params.map((value, index) => [index + 1, value])) : params;
  const checked = checkOptions(SUBJECT, sqlArguments, { query, params: named });
  // Copied, so that a rebuild is not affected if the caller changes the values later.
  const request = { query, parameters: new Map(Object.entries(structuredClone(checked.params))) };
  const keys = partitionBy === undefined ? [] : columnList(schema, partitionBy, SUBJECT);
  if (schema.fields.length === 0) throw new RangeError(`${SUBJECT}: the data has no columns.`);

  return inSteps([source], async (temporary) => {
    const [verdict] = await source.map(
      reviewQuery.on(driver, () => ({ ...request, keys })),
      [0],
    );
    if ('refusal' in verdict) throw new Error(`${SUBJECT}: ${verdict.refusal}`);
    const { columns, multiplies } = verdict;
    const rows = await temporary(project(source, columns));
    const build = queryPartition.on(driver, () => ({ ...request, multiplies }));
    if (keys.length === 0) return rows.derive(build);
    const partitions = source.sizes.length;
    return Lineage.build(driver, {
      partitions,
      inputs: await shuffleByHash(rows, { keys }, partitions, temporary),
      build,
    });
  });
}

function canMultiplyRows(statement: Statement): boolean {
  return [...nodesOf(statement)].some(
    ({ type, function_name }) =>
      type === 'JOIN' || type === 'TABLE_FUNCTION' || UNNESTS.includes(foldCase(String(function_name))),
  );
}

/**
 * DuckDB's memory limit does not cover a query's result, so this counts the rows first and throws if they would not
 * fit. A result of at most `rowsRead` rows is always allowed.
 */
async function checkResultSize(
  database: Database,
  { query, parameters }: { query: string; parameters: Parameters },
  rowsRead: number,
  room: MemoryLimit,
): Promise<void> {
  // A round trip through DuckDB's parser strips comments and semicolons, so the query can be used as a subquery.
  const normalised = await database.query(
    'SELECT json_deserialize_sql(json_serialize_sql($query::VARCHAR))',
    new Map([['query', query]]),
  );
  const inner = `(${normalised.getChildAt(0)?.get(0)})`;
  const columns = columnsOf(await database.query(`SELECT * FROM ${inner} LIMIT 0`, parameters));
  // Once as DuckDB's result, and once as Arrow.
  const rowBytes =
    2 *
    Math.max(
      1,
      columns.reduce((sum, [, data]) => sum + leastRowBytes(data), 0),
    );
  const enough = Math.max(rowsRead, Math.floor(room.bytes / rowBytes)) + 1;
  const counted = await database.query(
    `SELECT count(*)::DOUBLE FROM (SELECT 1 FROM ${inner} LIMIT ${enough})`,
    parameters,
  );
  const rows: number = counted.getChildAt(0)?.get(0);
  if (rows < enough) return;
  checkMemory(
    rows * rowBytes,
    `transformSql: the ${withCommas(rows)} or more rows of this partition of the result`,
    'Join on more columns, aggregate or filter within the query, or repartition the data into more partitions.',
    room,
  );
}
