import type { Table } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { withCommas } from '../../../src/wording/numbers.ts';
import { NO_ROW } from '../../arrow/take.ts';
import { checkRoom, ownRoom } from '../../core/room.ts';
import { withDatabase } from '../../duckdb/database.ts';
import { indicesOf, keyNames } from './query.ts';

export interface JoinRule {
  readonly join: 'INNER' | 'LEFT' | 'FULL';
  readonly nullsMatch: boolean;
}

export const FEWER_MATCHES =
  'Drop the duplicates of one side or aggregate it first, or join on more columns. ' +
  'If the result is meant to be this large, repartition the left side into more partitions.';

/** Three copies of a pair of row numbers: in DuckDB's sort, in its result, and in the arrays that are kept. */
const PAIR_BYTES = 3 * 8;
/** DuckDB's optimizer compares each condition with every other, and has little to choose in a join of two tables. */
const MOST_OPTIMIZED_KEYS = 32;

/**
 * Returns the matching row indices of both sides, ordered by `a` and then `b`. Duplicate keys multiply, so the pairs
 * are counted and checked against memory first. `rowBytes` is a lower bound on the size of a result row.
 */
export function matchingRows(
  [a, b]: readonly Table[],
  { join, nullsMatch }: JoinRule,
  rowBytes: number,
  context: TaskContext,
): Promise<Uint32Array[]> {
  const keys = keyNames(a.numCols);
  const equal = nullsMatch ? 'IS NOT DISTINCT FROM' : '=';
  const joined = (first: string, second: string): string =>
    `${first} AS a ${join} JOIN ${second} AS b ON ${keys.map((key) => `a.${key} ${equal} b.${key}`).join(' AND ')}`;
  const groupsOf = (side: string): string => `(SELECT ${keys}, count(*)::DOUBLE AS n FROM ${side} GROUP BY ${keys})`;
  const pairBytes = PAIR_BYTES + rowBytes;
  const room = ownRoom(context.self);
  // A join that makes no more rows than it reads is bounded by its inputs.
  const mostPairs = Math.max(a.numRows + b.numRows, room.bytes / pairBytes);
  const fitsWith = (copies: number): boolean => a.numRows * Math.max(1, copies) + b.numRows <= mostPairs;

  return withDatabase(context, async (database) => {
    await database.load('a', a);
    await database.load('b', b);
    if (keys.length > MOST_OPTIMIZED_KEYS) await database.run('PRAGMA disable_optimizer');
    const numberFrom = async (sql: string): Promise<number> => (await database.rows<{ n: number }>(sql))[0].n ?? 0;
    // Counting costs as much as the join. Skip it if the sizes, or the second side's most frequent key, bound the
    // result.
    if (!fitsWith(b.numRows) && !fitsWith(await numberFrom(`SELECT max(n) AS n FROM ${groupsOf('b')}`))) {
      const pairs = 'coalesce(a.n, 1) * coalesce(b.n, 1)';
      const [{ total, most }] = await database.rows<{ total: number; most: number }>(
        `SELECT sum(${pairs}) AS total, max(${pairs}) AS most FROM ${joined(groupsOf('a'), groupsOf('b'))}`,
      );
      const what = `merge: the ${withCommas(total)} rows of this partition of the result, ${withCommas(most)} of them for one key,`;
      if (total > mostPairs) checkRoom(total * pairBytes, what, FEWER_MATCHES, room);
    }
    const rowOf = (side: string): string => `coalesce(${side}.rowid, ${NO_ROW})::UINTEGER`;
    return indicesOf(
      await database.query(`SELECT ${rowOf('a')}, ${rowOf('b')} FROM ${joined('a', 'b')} ORDER BY 1, 2`),
    );
  });
}
