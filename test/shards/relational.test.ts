/** Each operation, at 1 to 7 partitions, against one DuckDB query over all the rows. */
import { DuckDBInstance } from '@duckdb/node-api';
import { Bool, DateDay, Dictionary, Float64, Int32, Int64, Table, Utf8, vectorFromArray } from 'apache-arrow';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { merge } from '../../shards/operations/relational/merge.ts';
import { XShards } from '../../src/index.ts';
import { rowsOf, useCluster } from './harness.ts';

const on = useCluster();
const oracle = await (await DuckDBInstance.create()).connect();
const RUNS = Number(process.env.PROPERTY_RUNS ?? 7);

const orNull = (...values) => fc.constantFrom(null, ...values);
const COLUMNS = {
  int: [new Int32(), 'INTEGER', orNull(-1, 0, 1, 2)],
  big: [new Int64(), 'BIGINT', orNull(1n, 2n ** 53n, 2n ** 53n + 1n)],
  real: [new Float64(), 'DOUBLE', orNull(-2.5, 0, 1, 0.1, 1e9, Number.NaN)],
  text: [new Utf8(), 'VARCHAR', orNull('', 'a', 'A', "it's", '\uff5e', '😀')],
  coded: [new Dictionary(new Utf8(), new Int32()), 'VARCHAR', orNull('a', 'b', '')],
  flag: [new Bool(), 'BOOLEAN', orNull(true, false)],
  day: [new DateDay(), 'DATE', orNull(new Date('1969-12-31'), new Date('2024-02-29'))],
};
const NAMES = Object.keys(COLUMNS);
const keys = fc.shuffledSubarray(NAMES, { minLength: 1, maxLength: 2 });
const data = fc.array(fc.record(Object.fromEntries(NAMES.map((name) => [name, COLUMNS[name][2]]))), {
  maxLength: 60,
  size: 'max',
});

/** The same rows, with their place as `id`, as shards and as a table of the oracle's. */
async function load(name, rows, partitions) {
  const spell = (value) =>
    value === null
      ? 'NULL'
      : `'${value instanceof Date ? value.toJSON().slice(0, 10) : String(value).replace("'", "''")}'`;
  await oracle.run(`CREATE OR REPLACE TABLE ${name} (id INTEGER, ${NAMES.map((n) => `"${n}" ${COLUMNS[n][1]}`)})`);
  const tuples = rows.map((row, id) => `(${id}, ${NAMES.map((n) => spell(row[n]))})`);
  if (rows.length > 0) await oracle.run(`INSERT INTO ${name} VALUES ${tuples}`);
  const vectors = NAMES.map((n) => [
    n,
    vectorFromArray(
      rows.map((row) => row[n]),
      COLUMNS[n][0],
    ),
  ]);
  const table = new Table({ id: vectorFromArray([...rows.keys()], new Int32()), ...Object.fromEntries(vectors) });
  return XShards.from(table, { ...on, partitions });
}

const query = async (sql) => (await oracle.runAndReadAll(sql)).getRowObjectsJS();
const quoted = (names) => names.map((name) => `"${name}"`).join(', ');
const present = (name) => (name === 'real' ? '(CASE WHEN NOT isnan("real") THEN "real" END)' : `"${name}"`);
const roughly = (value) =>
  typeof value === 'number' && !Number.isNaN(value)
    ? expect.closeTo(value, 9 - Math.log10(1 + Math.abs(value)))
    : value;
const roughRow = (row) => Object.fromEntries(Object.entries(row).map(([name, value]) => [name, roughly(value)]));

/** Successive runs go through every partition count. */
function property(name, arbitraries, check) {
  test(name, async () => {
    let run = 0;
    const withShards = async (rows, ...rest) => check(await load('t', rows, (run++ % 7) + 1), ...rest);
    await fc.assert(fc.asyncProperty(data, ...arbitraries, withShards), { seed: 7, numRuns: RUNS, endOnFailure: true });
    await check(await load('t', [], 3), ...fc.sample(fc.tuple(...arbitraries), { seed: 7, numRuns: 1 })[0]);
  });
}

property('sortValues', [keys, fc.array(fc.boolean(), { minLength: 2, maxLength: 2 })], async (shards, by, ways) => {
  const order = by.map((name, index) => `"${name}" ${ways[index] ? 'ASC' : 'DESC'} NULLS LAST`);
  expect(await rowsOf(await shards.sortValues(by, { ascending: ways.slice(0, by.length) }))).toEqual(
    await query(`FROM t ORDER BY ${order}, id`),
  );
});

property('dropDuplicates', [keys], async (shards, by) => {
  expect(await rowsOf(await shards.dropDuplicates(by))).toEqual(
    await query(`FROM t QUALIFY row_number() OVER (PARTITION BY ${quoted(by)} ORDER BY id) = 1 ORDER BY id`),
  );
});

property('unique', [fc.constantFrom(...NAMES)], async (shards, name) => {
  const expected = await query(`SELECT DISTINCT "${name}" FROM t ORDER BY 1 NULLS LAST`);
  expect(await shards.unique(name)).toEqual(expected.map((row) => row[name]));
});

property('partitionBy', [keys, fc.integer({ min: 1, max: 7 })], async (shards, by, partitions) => {
  const parted = await shards.partitionBy(by, partitions);
  const rows = await rowsOf(parted);
  const homes = parted.partitionSizes.flatMap((size, partition) => Array(size).fill(partition));
  const homeOf = new Map(rows.map(({ id }, place) => [id, homes[place]]));
  expect(parted.partitionSizes).toHaveLength(partitions);
  expect(rows.toSorted((a, b) => a.id - b.id)).toEqual(await query('FROM t ORDER BY id'));
  for (const { ids } of await query(`SELECT list(id) AS ids FROM t GROUP BY ${quoted(by)}`)) {
    expect(new Set(ids.map((id) => homeOf.get(id))).size).toBe(1);
  }
});

const REAL = present('real');
const MERGEABLE = {
  rows: ['count', 'count(*)::INTEGER'],
  known: [{ count: 'real' }, `count(${REAL})::INTEGER`],
  total: [{ sum: 'real' }, `sum(${REAL})`],
  whole: [{ sum: 'int' }, 'sum("int")::DOUBLE'],
  exact: [{ sum: 'big' }, 'sum("big")'],
  mean: [{ mean: 'real' }, `avg(${REAL})`],
  share: [{ mean: 'flag' }, 'avg("flag"::INTEGER)'],
  std: [{ std: 'real' }, `stddev_samp(${REAL})`],
  variance: [{ variance: 'int' }, 'var_samp("int")'],
  least: [{ min: 'text' }, 'min("text")'],
  most: [{ max: 'real' }, `max(${REAL})`],
  earliest: [{ first: 'day' }, 'any_value("day" ORDER BY id)'],
  latest: [{ last: 'coded' }, 'any_value("coded" ORDER BY id DESC)'],
};
const ALL = {
  ...MERGEABLE,
  kinds: [{ countDistinct: 'text' }, 'count(DISTINCT "text")::INTEGER'],
  middle: [{ median: 'real' }, `median(${REAL})`],
  texts: [{ list: 'text' }, `coalesce(list("text" ORDER BY id) FILTER ("text" IS NOT NULL), [])`],
};

for (const [kind, table] of Object.entries({ 'that merge from parts': MERGEABLE, 'that need whole groups': ALL })) {
  const aggregates = Object.fromEntries(Object.entries(table).map(([name, [aggregate]]) => [name, aggregate]));
  const terms = Object.entries(table).map(([name, [, sql]]) => `${sql} AS "${name}"`);
  property(`groupBy with aggregates ${kind}`, [keys], async (shards, by) => {
    const grouped = await query(`SELECT ${quoted(by)}, ${terms} FROM t GROUP BY ALL ORDER BY ${quoted(by)}`);
    expect(await rowsOf(await shards.groupBy(by, aggregates))).toEqual(grouped.map(roughRow));
    expect(await rowsOf(await shards.groupBy([], aggregates))).toEqual(
      (await query(`SELECT ${terms} FROM t`)).map(roughRow),
    );
  });
}

property('groupBy joined back to the rows', [keys], async (shards, by) => {
  expect(await rowsOf(await shards.groupBy(by, { peers: 'count' }, { join: true }))).toEqual(
    await query(`SELECT *, (count(*) OVER (PARTITION BY ${quoted(by)}))::INTEGER AS peers FROM t ORDER BY id`),
  );
});

for (const how of ['inner', 'left', 'right', 'outer']) {
  property(
    `merge, ${how}, by broadcast and by shuffle`,
    [data, fc.integer({ min: 1, max: 7 }), keys],
    async (left, rows, count, by) => {
      const right = await load('u', rows, count);
      const columns = [
        ...['id', ...NAMES].map((name) =>
          by.includes(name) ? `coalesce(t."${name}", u."${name}") AS "${name}"` : `t."${name}"`,
        ),
        ...['id', ...NAMES].filter((name) => !by.includes(name)).map((name) => `u."${name}" AS "${name}_right"`),
      ];
      const expected = await query(
        `SELECT ${columns} FROM t ${how === 'outer' ? 'FULL' : how} JOIN u ON ${by.map((name) => `t."${name}" = u."${name}"`).join(' AND ')}
       ORDER BY ${how === 'right' ? 'u.id, t.id' : 't.id, u.id'}`,
      );
      expect(await rowsOf(await left.merge(right, { on: by, how }))).toEqual(expected);
      if (how === 'outer') return;
      const shuffled = await merge(left.lineage, right.lineage, { on: by, how }, { broadcastBytes: 0 });
      expect(await rowsOf(XShards.wrap(shuffled))).toEqual(expected);
    },
  );
}

property('union, zip and repartition', [data, fc.integer({ min: 1, max: 7 })], async (shards, rows, count) => {
  const other = await load('u', rows, count);
  expect(await rowsOf(await shards.union(await other.select([...NAMES, 'id'])))).toEqual(
    await query(
      'SELECT * EXCLUDE side FROM (SELECT 0 AS side, * FROM t UNION ALL SELECT 1, * FROM u) ORDER BY side, id',
    ),
  );
  const copy = await (await (await shards.select('text')).rename({ text: 'again' })).repartition(count);
  expect(await rowsOf(await shards.zip(copy))).toEqual(await query('SELECT *, "text" AS again FROM t ORDER BY id'));
});

property('filter, withColumn, drop and head', [fc.nat(70)], async (shards, count) => {
  const kept = await shards.filter((row) => row.flag && row.text !== 'a');
  const result = await (await kept.withColumn('next', (row) => (row.int === null ? null : row.int + 1))).drop('day');
  expect(await result.head(count)).toEqual(
    await query(
      `SELECT * EXCLUDE "day", "int" + 1 AS next FROM t WHERE "flag" AND "text" IS DISTINCT FROM 'a' ORDER BY id LIMIT ${count}`,
    ),
  );
});

property('nullCounts, dropNulls, fillNulls and describe', [keys], async (shards, by) => {
  const counts = ['id', ...NAMES].map((name) => `(count(*) - count(${present(name)}))::INTEGER AS "${name}"`);
  expect([await shards.nullCounts()]).toEqual(await query(`SELECT ${counts} FROM t`));
  expect(await rowsOf(await shards.dropNulls(by))).toEqual(
    await query(`FROM t WHERE ${by.map((name) => `${present(name)} IS NOT NULL`).join(' AND ')} ORDER BY id`),
  );
  const fillers = { int: 0.5, big: 7, real: 9, coded: '?', flag: true, day: new Date('2000-01-01') };
  expect(await rowsOf(await shards.fillNulls(fillers))).toEqual(
    await query(
      `SELECT * REPLACE (coalesce("int"::DOUBLE, 0.5) AS "int", coalesce("big", 7) AS "big", coalesce(${REAL}, 9) AS "real",
       coalesce("coded", '?') AS "coded", coalesce("flag", true) AS "flag", coalesce("day", '2000-01-01') AS "day") FROM t ORDER BY id`,
    ),
  );
  const [summary] = await query(
    `SELECT count(x)::INTEGER AS count, avg(x) AS mean, stddev_samp(x) AS std, min(x) AS min, max(x) AS max FROM (SELECT ${REAL} AS x FROM t)`,
  );
  expect((await shards.describe()).real).toEqual(roughRow(summary));
});
