/** `transformSql` at 1 to 16 partitions, against one DuckDB query over all the rows. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { DurationSecond, Int32, Table, Utf8, vectorFromArray } from 'apache-arrow';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { withSealedDatabase } from '../../shards/duckdb/database.ts';
import { XShards } from '../../src/index.ts';
import { columnOf, range, rowsOf, useCluster } from './harness.ts';

const on = useCluster({ maxFailures: 10 });
const oracle = await (await DuckDBInstance.create()).connect();
const ROUNDS = Number(process.env.PROPERTY_RUNS ?? 1);

const rowsArbitrary = fc.array(
  fc.record({
    k: fc.constantFrom(null, '', 'a', 'A', "it's", 'é', 'z'),
    j: fc.constantFrom(null, 1, 2, 3),
    v: fc.option(fc.integer({ min: -9, max: 9 })),
  }),
  { minLength: 10, maxLength: 80, size: 'max' },
);

/** The same rows, with their place as `t`, as shards and as the oracle's table. */
async function load(rows, partitions) {
  await oracle.run('CREATE OR REPLACE TABLE shard (k VARCHAR, j INTEGER, t INTEGER, v INTEGER)');
  const tuples = rows.map(({ k, j, v }, t) => `(${k === null ? k : `'${k.replace("'", "''")}'`}, ${j}, ${t}, ${v})`);
  if (rows.length > 0) await oracle.run(`INSERT INTO shard VALUES ${tuples}`);
  const column = (name, type) =>
    vectorFromArray(
      rows.map((row, t) => ({ ...row, t })[name]),
      type,
    );
  const [j, t, v] = ['j', 't', 'v'].map((name) => column(name, new Int32()));
  return XShards.from(new Table({ k: column('k', new Utf8()), j, t, v }), { ...on, partitions });
}

const plain = (_, value) =>
  typeof value === 'bigint' ? `${value}n` : ArrayBuffer.isView(value) ? [...(value as Int32Array)] : value;
const bag = (rows) => rows.map((row) => JSON.stringify(row, plain)).sort();

const ALLOWED: [string, (string | string[])?][] = [
  ['SELECT t, upper(k) AS u, nullif(v, 0) * 2 AS w, [x + 1 FOR x IN [j, 1]] AS l FROM shard WHERE v > -3'],
  ["FROM shard SELECT COLUMNS('^[jv]$'), date('2024-01-01') AS d, 1e999 > v AS finite"],
  ['SELECT 1 AS one FROM shard'],
  ['SELECT shard AS whole FROM shard'],
  ['SELECT t, x FROM shard, unnest([v, j]) u(x) UNION ALL SELECT t, 0 FROM shard'],
  ["SELECT t, name FROM shard LEFT JOIN (VALUES (1, 'one'), (2, 'two')) names(j, name) USING (j)"],
  ['SELECT t, (SELECT max(x) FROM unnest([v, j]) u(x)) AS top FROM shard WHERE j IN (SELECT 1 UNION SELECT 2)'],
  ['UNPIVOT (SELECT t, j, v FROM shard) ON j, v'],
  ['SELECT K, count(*) AS n, sum(v) AS s, median(v) AS m, wavg(v, j) AS w FROM shard GROUP BY 1 HAVING n > 1', 'k'],
  ['SELECT first(v) AS f, list(t) AS l, k AS key, j FROM shard GROUP BY ALL', ['j', 'k']],
  ['SELECT k, j, count(*) AS n FROM shard GROUP BY k, ROLLUP (j)', 'k'],
  ['SELECT k, t % 2 AS odd, j, count(*) AS n FROM shard GROUP BY k, CUBE (odd, 3)', 'k'],
  [
    'SELECT *, lag(v) OVER w AS before, sum(v) OVER (w ROWS 2 PRECEDING) AS recent FROM shard ' +
      'WINDOW w AS (PARTITION BY k ORDER BY t)',
    'k',
  ],
  ['SELECT * FROM shard QUALIFY row_number() OVER (PARTITION BY j, k ORDER BY t DESC) <= 2', 'j'],
  ['SELECT DISTINCT k, j FROM shard', 'j'],
  ['SELECT DISTINCT ON (k) * FROM shard', 'k'],
  ['SELECT * FROM (SELECT DISTINCT ON (k) * FROM shard ORDER BY t DESC)', 'k'],
  ['SELECT k, list(DISTINCT t % 3 ORDER BY t % 3) AS l, count(DISTINCT v) AS n FROM shard GROUP BY k', 'k'],
  ['WITH top(key, v) AS (SELECT k, max(v) FROM shard GROUP BY k) SELECT s.* FROM shard s JOIN top ON s.k = key', 'k'],
  ['SELECT a.t, b.t AS earlier FROM shard a ASOF LEFT JOIN shard b ON a.k = b.k AND a.t > b.t', 'k'],
  ['SELECT k, count(*) AS n FROM shard a FULL JOIN shard b USING (k, v) GROUP BY k', 'k'],
  ['SELECT t FROM shard a WHERE v > (SELECT avg(v) FROM shard b WHERE b.k = a.k)', 'k'],
  ['SELECT k, j FROM shard WHERE v > 0 EXCEPT SELECT k, j FROM shard WHERE v < 0', 'k'],
];

test('every allowed shape gives the rows that DuckDB gives on the whole table', async () => {
  const samples = fc.sample(rowsArbitrary, { seed: 15, numRuns: ALLOWED.length * ROUNDS });
  for (const [run, rows] of samples.entries()) {
    const [query, partitionBy] = ALLOWED[run % ALLOWED.length];
    // Counted from the end, so that queries with keys get every partition count except 1, which shuffles nothing.
    const partitions = 1 + ((samples.length - run + Math.floor(run / ALLOWED.length)) % 16);
    const result = await (await load(rows, partitions)).transformSql(query, { partitionBy });
    const expected = (await oracle.runAndReadAll(query)).getRowObjectsJS();
    expect(bag(await rowsOf(result)), `${query} at ${partitions} partitions`).toEqual(bag(expected));
  }
});

test('a query by row keeps the order, and one on no rows keeps its columns', async () => {
  const shards = await XShards.from({ t: range(5000) }, { ...on, partitions: 3 });
  const odd = await shards.transformSql('SELECT t FROM shard WHERE t % 2 = 1');
  expect(await columnOf(odd, 't')).toEqual(range(2500).map((half) => 2 * half + 1));
  const none = await (await load([], 2)).transformSql('SELECT k, max(v) AS top FROM shard GROUP BY k', {
    partitionBy: 'k',
  });
  expect([await none.count(), none.schema.fields.map(String)]).toEqual([0, ['k: Utf8', 'top: Int32']]);
});

test.each<[string, string | string[] | undefined, RegExp]>([
  ['SELECT sum(v) FROM shard', 'k', /sum\(\) without GROUP BY .* groupBy\(\[\], …\)/],
  ['SELECT geomean(v) FROM shard', 'k', /geomean\(\) without GROUP BY/],
  ['SELECT v.max() FROM shard', 'k', /max\(\) without GROUP BY/],
  ['SELECT 1 FROM shard HAVING true', 'k', /HAVING without GROUP BY/],
  ['SELECT (SELECT sum(v)) FROM shard', 'k', /sum\(\) in a subquery may aggregate the outer/],
  ['SELECT k, count(*) FROM shard GROUP BY k', undefined, /Pass `partitionBy`, with columns that you GROUP BY/],
  ['SELECT k, count(*) FROM shard GROUP BY k', ['k', 'j'], /GROUP BY "j" too/],
  ['SELECT k, count(*) FROM (SELECT lower(k) AS k FROM shard) GROUP BY k', 'k', /GROUP BY "k" too, unchanged/],
  ['SELECT k, count(*) FROM shard GROUP BY ROLLUP (k)', 'k', /a total of ROLLUP/],
  ['SELECT count(*) OVER (PARTITION BY k) FROM shard a GROUP BY a.k, ROLLUP (k)', 'k', /a total of ROLLUP/],
  ['SELECT k, count(*) OVER (PARTITION BY k) FROM shard GROUP BY k, ROLLUP (1)', 'k', /a total of ROLLUP/],
  ['SELECT v / sum(v) OVER () FROM shard', 'k', /window of sum\(\) .* PARTITION BY "k"/],
  ['SELECT lag(v) OVER (PARTITION BY k) FROM shard', 'k', /order that depends on the partitioning/],
  ['SELECT list(a.t) FROM shard a JOIN shard b USING (k) GROUP BY k', 'k', /list\(x ORDER BY/],
  ['SELECT list(DISTINCT v) FROM shard GROUP BY k', 'k', /list\(x ORDER BY/],
  ['SELECT first(t) FROM shard WHERE j IN (FROM range(9)) GROUP BY k', 'k', /first\(x ORDER BY/],
  ['SELECT lag(v) OVER (PARTITION BY k ORDER BY K, 1) FROM shard', 'k', /order that depends on the partitioning/],
  ['SELECT row_number() OVER (PARTITION BY k ORDER BY (SELECT NULL)) FROM shard', 'k', /order that depends on/],
  ['SELECT DISTINCT ON (k) * FROM shard ORDER BY t DESC', 'k', /inside SELECT \* FROM \(…\)/],
  ['PIVOT shard ON j USING sum(v) GROUP BY k', 'k', /Write PIVOT as GROUP BY/],
  ['SELECT DISTINCT j FROM shard', 'k', /DISTINCT would see only/],
  ['SELECT a.t FROM shard a JOIN shard b ON a.k = b.k OR a.t = b.t', 'k', /the join would see only/],
  ['SELECT * FROM range(3) r(j) LEFT JOIN shard USING (j)', 'j', /matches of its left side/],
  ['SELECT t FROM shard WHERE v > (SELECT avg(v) FROM shard)', 'k', /a subquery would see only .* `params`/],
  ['SELECT t FROM shard UNION ALL SELECT 1', 'k', /one side of UNION/],
  ['SELECT * FROM shard ORDER BY v', 'k', /call sortValues/],
  ['SELECT * FROM (FROM shard LIMIT 3)', 'k', /LIMIT .* head/],
  ['SELECT * FROM shard USING SAMPLE 3', 'k', /Call sample\(\)/],
  ['SELECT rowid FROM shard', 'k', /"rowid" not found/],
  ['SELECT 1', 'k', /does not read FROM shard/],
  ['SELECT random() FROM shard', 'k', /random\(\) can differ .* hash\(id, \$seed\)/],
  ['SELECT current_date FROM shard', 'k', /current_date can differ/],
  ["SELECT ago('1 day') FROM shard", 'k', /ago\(\) can differ/],
  ["SELECT age(TIMESTAMP '2020-01-01') FROM shard", 'k', /age\(\) can differ/],
  ['WITH RECURSIVE r AS (FROM shard UNION ALL FROM r) FROM r', 'k', /WITH RECURSIVE cannot be checked/],
  ['DESCRIBE shard', 'k', /cannot be checked/],
  ["FROM 'diamonds.csv'", 'k', /no table "diamonds.csv"/],
  ['FROM "partition"', 'k', /no table "partition"/],
  ["FROM shard, read_text('notes.txt')", 'k', /read_text\(\) cannot stand in FROM/],
  ["COPY shard TO 'out.csv'", 'k', /must be one SELECT statement/],
  ['FROM shard; FROM shard', 'k', /must be one SELECT statement/],
  ['SELECT FROM WHERE', 'k', /cannot parse the query: syntax error/],
  ['SELECT uper(k) FROM shard', 'k', /no function uper\(\). Did you mean upper\(\)/],
  ['SELECT count(*) FROM shard GROUP BY kk', 'k', /"kk" not found.*The columns of shard are k, j, t, v/s],
])('refuses %s', async (query, partitionBy, message) => {
  const shards = await load([{ k: 'a', j: 1, v: 1 }], 1);
  const refused = shards.transformSql(query, { partitionBy });
  await expect(refused).rejects.toThrow(message);
  await expect(refused).rejects.toThrow(/^transformSql: /);
});

test('the database behind it opens no file, whatever the query', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'shardfit-sql-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'a.csv'), 'a\n1\n');
  const read = withSealedDatabase({ self: { threads: 1, memoryBytes: 0 } }, (database) =>
    database.query(`FROM '${join(folder, 'a.csv')}'`),
  );
  await expect(read).rejects.toThrow(/disabled by configuration/);
});

test('parameters are bound as values, of their own types', async () => {
  const day = new Date('2024-03-01T10:00:00.123Z');
  const text = "'; DROP TABLE shard; --\0?$1";
  const shards = await XShards.from(
    [
      { id: 1, text, day },
      { id: 2, text: 'b', day: new Date(0) },
    ],
    on,
  );
  const ids = async (where, params) =>
    columnOf(await shards.transformSql(`FROM shard WHERE ${where}`, { params }), 'id');
  expect(await ids('text = $text', { text })).toEqual([1]);
  expect(await ids('day >= ? AND id < ?', [day, 1.5])).toEqual([1]);
  expect(await ids('day < $day', { day: '2000-01-01' })).toEqual([2]);
  expect(await ids('id IN $ids AND text IN $texts', { ids: [2, 2.5, null], texts: ['b'] })).toEqual([2]);
  expect(await ids('id IN $ids', { ids: [] })).toEqual([]);
  const values = { text, day, half: 0.1, big: 2n ** 62n + 1n, wide: 2 ** 40, flag: true, none: null };
  const query = `SELECT ${Object.keys(values).map((name) => `$${name} AS "${name}"`)} FROM shard`;
  expect(await (await shards.transformSql(query, { params: values })).head(1)).toEqual([
    { ...values, wide: 2n ** 40n },
  ]);

  await expect(ids('id = $id', {})).rejects.toThrow('has the parameter $id. Give its value in `params`');
  await expect(ids('id = 1', { id: 1 })).rejects.toThrow('$id, which the query does not use');
  await expect(ids('id = $id', { id: 1, ID: 2 })).rejects.toThrow('$ID twice');
  for (const id of [undefined, {}, [1, 'a'], 2n ** 64n, new Date(Number.NaN)]) {
    await expect(ids('id = $id', { id })).rejects.toThrow('"params.id"');
  }
});

test('columns that the query does not name may be of any type or name', async () => {
  const [a, A] = [1, 2].map((value) => vectorFromArray([value]));
  const wait = vectorFromArray([1n], new DurationSecond());
  const shards = await XShards.from(new Table({ wait, a, A, user: a, current_date: A }), on);
  const result = await shards.transformSql('SELECT "user" + "current_date" AS n FROM shard');
  expect(await rowsOf(result)).toEqual([{ n: 3 }]);
  await expect(shards.transformSql('SELECT a FROM shard')).rejects.toThrow('cannot tell the columns "a" and "A" apart');
});

test('lost partitions come back with the same bits, from the parameters as they were', async () => {
  const rows = { key: range(60_000).map((id) => id % 501), value: range(60_000).map((id) => Math.sin(id) * 1e6) };
  const shards = await XShards.from(rows, { ...on, partitions: 4 });
  const params = { skipped: [1, 2] };
  const query = 'SELECT key, sum(value) AS total FROM shard WHERE key NOT IN $skipped GROUP BY key';
  const totals = await shards.transformSql(query, { partitionBy: 'key', params });
  const expected = await rowsOf(totals);
  params.skipped[0] = 3;
  for (const { pid } of on.cluster.executors) process.kill(pid, 'SIGKILL');
  expect(expected).toHaveLength(499);
  expect(await rowsOf(totals)).toEqual(expected);
});
