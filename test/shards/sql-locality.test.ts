/**
 * Random queries, most of them unsafe, with names that hide one another. Any that the check allows must give on the
 * partitions of a table what it gives on the whole. DuckDB alone runs both sides, so that many fit in a few seconds.
 */
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, test } from 'vitest';
import { uniformSource } from '../../shards/core/random.ts';
import { withSealedDatabase } from '../../shards/duckdb/database.ts';
import { catalogueOf } from '../../shards/operations/sql/functions.ts';
import { checkLocality } from '../../shards/operations/sql/locality.ts';
import { parse, QueryRefusal } from '../../shards/operations/sql/syntax.ts';

const QUERIES = Number(process.env.SQL_QUERIES ?? 700);
const PARTITIONS = 3;

const uniform = uniformSource(Number(process.env.SQL_SEED ?? 15));
let draws = 0;
const pick = (...choices) => {
  const choice = choices[Math.floor(uniform(draws++) * choices.length)];
  return typeof choice === 'function' ? choice() : choice;
};

const name = () => pick('k', 'k', 'k', 'K', 'j', 'v');
const column = (tables) =>
  pick(
    name,
    () => `${pick(...tables)}.${name()}`,
    () => `${pick(...tables)}.k`,
  );
const value = (tables) => pick(...Array(4).fill(() => column(tables)), () => `${column(tables)} % 2`);
const values = (tables) =>
  pick(
    () => value(tables),
    () => `${value(tables)}, ${value(tables)}`,
  );
const aliases = () => pick('', '', '', '', '(j, k)', '(k, j, v)', '(v, j, k)');

/** Every table has the columns k, j and v, though they need not hold what the source's do. */
function table(alias, depth) {
  const constant = '(FROM (VALUES (1, 1, 1), (2, 0, 3), (9, NULL, 2)) c(k, j, v))';
  const inner = () => `(${query(depth - 1)})`;
  return `${depth > 0 ? pick('shard', 'shard', inner, inner, inner, constant) : pick('shard', 'shard', 'shard', constant)} ${alias}${aliases()}`;
}

function from(depth): [string, string[]] {
  if (pick(true, true, false)) return [table('a', depth), ['a']];
  const kind = pick('', '', 'LEFT', 'RIGHT', 'FULL', 'SEMI', 'ANTI');
  const equal = () => `a.${name()} ${pick('=', '=', 'IS NOT DISTINCT FROM', '<')} b.${name()}`;
  const condition = pick(
    () => `USING (${name()})`,
    'USING (j, k)',
    () => `ON ${equal()}`,
    () => `ON ${equal()} ${pick('AND', 'OR')} ${equal()}`,
  );
  return [
    `${table('a', depth)} ${kind} JOIN ${table('b', depth)} ${condition}`,
    /SEMI|ANTI/.test(kind) ? ['a'] : ['a', 'b'],
  ];
}

function select(depth) {
  const [source, tables] = from(depth);
  const [one, some] = [() => value(tables), () => values(tables)];
  const [x, y, z] = pick(['k', 'j', 'v'], ['k', 'j', 'v'], ['j', 'k', 'v'], ['v', 'j', 'k']);
  const [first, second] = [one(), one()];
  const both = `${first} AS ${x}, ${second} AS ${y}`;
  const subquery = () => {
    const alias = pick('s', 's', 'a');
    return `(SELECT sum(${value([alias, 'a'])}) FROM ${table(alias, 0)} WHERE ${column([alias])} = ${column(tables)})`;
  };
  const sets = () =>
    pick(
      `${first}, ${second}`,
      '1, 2',
      `${x}, ${y}`,
      'ALL',
      `${first}, ROLLUP (${second})`,
      `CUBE (${first}, ${second})`,
    );
  return pick(
    () => `SELECT ${pick('', 'DISTINCT')} ${both}, ${one()} AS ${z} FROM ${source}`,
    () =>
      `SELECT ${pick('*', 'a.*', `${pick(...tables)}.*`)} ${pick('', `REPLACE (${one()} AS ${name()})`, 'RENAME (k AS j, j AS k)')} FROM ${source}`,
    () => `SELECT ${pick(`${one()} AS k`, "unnest({'k': a.v})", "COLUMNS('^j$') AS k")}, a.* FROM ${source}`,
    () => `SELECT ${both}, count(*) AS ${z} FROM ${source} GROUP BY ${sets()}`,
    () =>
      `SELECT ${both}, count(*) AS ${z} FROM ${source} GROUP BY ${sets()} QUALIFY count(*) OVER (PARTITION BY ${some()}) > 1`,
    () => `SELECT ${both}, count(*) OVER (PARTITION BY ${some()}) AS ${z} FROM ${source}`,
    () => `SELECT ${both}, ${subquery()} AS ${z} FROM ${source}`,
    () => `FROM (SELECT DISTINCT ON (${some()}) ${both}, 0 AS ${z} FROM ${source} ORDER BY 1, 2)`,
  );
}

function query(depth) {
  const operation = pick('UNION', 'UNION ALL', 'UNION BY NAME', 'EXCEPT', 'EXCEPT ALL', 'INTERSECT');
  return pick(...Array(5).fill(() => select(depth)), () => `(${select(depth)}) ${operation} (${select(0)})`);
}

test('a query that the check allows does not depend on the partitioning', { timeout: 600_000 }, async () => {
  const oracle = await (await DuckDBInstance.create(':memory:', { threads: '1' })).connect();
  const cell = () => pick('NULL', 0, 1, 2, 3, 4);
  const rows = Array.from({ length: 40 }, () => `(${cell()}, ${cell()}, ${cell()})`);
  await oracle.run(`CREATE TABLE whole AS FROM (VALUES ${rows}) t(k, j, v)`);
  const rowsOf = async (sql, where) => {
    const result = await oracle.runAndReadAll(
      `WITH shard AS NOT MATERIALIZED (FROM whole WHERE ${where}) FROM (${sql})`,
    );
    return result.getRowsJson().map(String);
  };

  const counts = { allowed: 0, refused: 0 };
  await withSealedDatabase({ self: { threads: 1, memoryBytes: 0 } }, async (database) => {
    const catalogue = await catalogueOf(database);
    for (let run = 0; run < QUERIES; run++) {
      const [sql, keys] = [query(pick(0, 1, 1)), pick(['k'], ['k'], ['k'], ['k', 'j'])];
      const { node } = await parse(database, sql);
      try {
        checkLocality(node, ['k', 'j', 'v'], keys, catalogue);
      } catch (error) {
        if (!(error instanceof QueryRefusal)) throw error;
        counts.refused++;
        continue;
      }
      const expected = await rowsOf(sql, 'true').catch((error) => {
        // A name may be ambiguous, or missing from GROUP BY.
        if (!/Binder Error|Not implemented/.test(error.message)) throw error;
      });
      if (!expected) continue;
      const parts: string[] = [];
      for (let part = 0; part < PARTITIONS; part++) {
        parts.push(
          ...(await rowsOf(sql, `(${keys.map((key) => `coalesce(${key}, 5)`).join(' + ')}) % ${PARTITIONS} = ${part}`)),
        );
      }
      expect(parts.sort(), `${sql}\nby ${keys}`).toEqual(expected.sort());
      counts.allowed++;
    }
  });
  expect(Math.min(counts.allowed, counts.refused)).toBeGreaterThan(QUERIES / 10);
});
