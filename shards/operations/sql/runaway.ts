
import { withCommas } from '../../../src/wording/numbers.ts';
import { leastRowBytes } from '../../arrow/size.ts';
import { columnsOf } from '../../arrow/table.ts';
import { checkRoom, type Room } from '../../core/room.ts';
import type { Database } from '../../duckdb/database.ts';
import type { Parameters } from '../../duckdb/parameters.ts';
import { UNNESTS } from './functions.ts';
import { folded, nodesOf, type Statement } from './syntax.ts';

export function canMultiplyRows(statement: Statement): boolean {
  return [...nodesOf(statement)].some(
    ({ type, function_name }) =>
      type === 'JOIN' || type === 'TABLE_FUNCTION' || UNNESTS.includes(folded(String(function_name))),
  );
}

/**
 * DuckDB's memory limit does not cover a query's result, so this counts the rows first and throws if they would not
 * fit. A result of at most `rowsRead` rows is always allowed.
 */
export async function refuseRunaway(
  database: Database,
  { query, parameters }: { query: string; parameters: Parameters },
  rowsRead: number,
  room: Room,
): Promise<void> {
  // A round trip through DuckDB's parser strips comments and semicolons, so the query can be used as a subquery.
  const spelled = await database.query(
    'SELECT json_deserialize_sql(json_serialize_sql($query::VARCHAR))',
    new Map([['query', query]]),
  );
  const inner = `(${spelled.getChildAt(0)?.get(0)})`;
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
  checkRoom(
    rows * rowBytes,
    `transformSql: the ${withCommas(rows)} or more rows of this partition of the result`,
    'Join on more columns, aggregate or filter within the query, or repartition the data into more partitions.',
    room,
  );
}
