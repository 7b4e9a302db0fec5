import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { readCsv, readJson, readParquet, TabularEncoder } from 'shardfit';
import { describe, expect, test } from 'vitest';
import { joinSequences, sequenceOf } from '../../../shards/features/statistics/sequence.ts';
import { randomSource, useFolders } from '../../estimator/support.ts';
import { range } from '../harness.ts';
import { useShards, valuesOf } from './harness.ts';

const from = useShards();
const folder = useFolders();
const random = randomSource(5);
const rows = range(120);
const noise = rows.map(() => random());
const y = rows.map((row) => (row < 60 ? 'p' : 'q'));
const shuffled = rows.map((row) => (row * 37) % 120);
const fit = async (shards, options = {}) =>
  TabularEncoder.fit(await shards, { labelCol: 'y', onWarning() {}, ...options });
const table = (columns) => from({ ...columns, noise, y }, 3);

describe('row numbers', () => {
  const NAMES = [
    ...[
      '0',
      'Unnamed: 0',
      'Unnamed: 0.1',
      '__index_level_0__',
      'level_0',
      'index',
      '...1',
      'X',
      'X.1',
      'V1',
      'rowname',
    ],
    ...[
      'row_nr',
      'column_1',
      '_c0',
      'Column1',
      '#',
      'No.',
      'Sr. No',
      'ROWID',
      'rownum',
      'pk',
      'customer_key',
      'OrderNo',
    ],
  ];
  const named = (values) => Object.fromEntries(NAMES.map((name) => [name, values]));

  test.each(
    Object.entries({
      'from 0': rows,
      'from 1': rows.map((row) => row + 1),
      shuffled,
      'from 50,000': rows.map((row) => row + 50_000),
      'as text': rows.map(String),
      'as 64-bit integers': BigInt64Array.from(rows, BigInt),
    }),
  )("are left out under any writer's name: %s", async (_, values) => {
    const encoder = await fit(table(named(values)));
    expect(encoder.featureCols).toEqual(['noise']);
    expect(new Set(encoder.ignoredCols.map(({ reason }) => reason))).toEqual(new Set(['id']));
  });

  test('are left out under a name of their own, in what a split leaves of them too', async () => {
    const spark = rows.map((row) => Math.floor(row / 40) * 2 ** 33 + (row % 40));
    const data = await table({ lfd: rows, 序号: rows.map((row) => row + 1), tag: spark });
    const [train] = await data.randomSplit([0.8, 0.2], { seed: 1 });
    for (const part of [data, train]) expect((await fit(part)).featureCols).toEqual(['noise']);
  });

  test('are left out when files were joined, or rows filtered or repeated', async () => {
    const columns = {
      index: rows.map((row) => row % 40),
      row_nr: rows.map((row) => 7 * row),
      'Unnamed: 0': rows.map((row) => row >> 1),
      __index_level_0__: rows.map((row) => new Date(row * 1e8)),
    };
    expect((await fit(table(columns))).featureCols).toEqual(['noise']);
  });

  test('are left out of the files that pandas and R write, and of Parquet made from them', async () => {
    for (const [header, line] of [
      [',noise,y', (row) => `${row},${noise[row]},${y[row]}`],
      ['"","noise","y"', (row) => `"${row + 1}",${noise[row]},"${y[row]}"`],
      [',Unnamed: 0,noise,y', (row) => `${row},${shuffled[row]},${noise[row]},${y[row]}`],
    ]) {
      const [csv, parquet] = ['t.csv', 't.parquet'].map((name) => join(folder(), name));
      writeFileSync(csv, [header, ...rows.map(line)].join('\n'));
      const data = await readCsv(csv, from.options);
      await data.writeParquet(parquet);
      expect((await fit(data)).featureCols).toEqual(['noise']);
      expect((await fit(readParquet(parquet, from.options))).featureCols).toEqual(['noise']);
    }
  });

  test('real columns stay, though they are sorted or all differ', async () => {
    const columns = {
      year: rows.map((row) => 1900 + row),
      Jahr: rows.map((row) => 1900 + row),
      dayOfStudy: rows,
      price: rows.map((row) => 3 * row + (row % 2)),
      floors: rows.map((row) => row >> 2),
      depth: rows.map((row) => row + 0.5),
      rank: shuffled,
      slot: rows.map((row) => row % 24),
      index: shuffled.map((row) => row % 11),
      X: shuffled.map((row) => 97 * row),
      house_number: shuffled.map((row) => row % 50),
    };
    expect((await fit(table(columns))).ignoredCols).toEqual([]);
  });

  test('one stays when it is named, or the only feature', async () => {
    expect((await fit(table({ index: rows }), { featureCols: ['index'] })).featureCols).toEqual(['index']);
    expect((await fit(from({ x: rows, y }))).featureCols).toEqual(['x']);
  });

  test('how values follow each other does not depend on the partitions', () => {
    const parts = fc.array(fc.array(fc.integer({ min: 0, max: 4 })), { minLength: 1 });
    const holds = (lists) => {
      expect(lists.map(sequenceOf).reduce(joinSequences)).toEqual(sequenceOf(lists.flat()));
    };
    fc.assert(fc.property(parts, holds), { seed: 1 });
  });
});

describe('values as text', () => {
  const typed = {
    amount: noise.map((value, row) => (row % 10 === 0 ? null : Math.round(1e5 * value - 5e4) / 100)),
    visits: shuffled.map((row) => row % 4),
    total: shuffled.map((row) => 1e12 + 977 * row),
    user_id: shuffled.map((row) => row % 30),
    day: shuffled.map((row) => new Date(Date.UTC(2024, 0, 1 + 5 * row))),
  };
  const spell = (value) =>
    value === null ? null : value instanceof Date ? value.toJSON().slice(0, 10) : String(value);
  const spelled = Object.fromEntries(Object.entries(typed).map(([name, values]) => [name, values.map(spell)]));

  test('numbers and dates are encoded as if they were typed, whichever way later data has them', async () => {
    const [ofText, ofTyped] = [await fit(table(spelled)), await fit(table(typed))];
    expect(ofText.featureNames).toEqual(ofTyped.featureNames);
    const expected = await valuesOf(ofTyped.transform(await table(typed)), 'features');
    for (const columns of [spelled, typed]) {
      expect(await valuesOf(ofText.transform(await table(columns)), 'features')).toEqual(expected);
    }
  });

  test('codes stay categories', async () => {
    const cycle = (...values) => rows.map((row) => values[row % values.length]);
    const columns = {
      zip: cycle('02134', '10001'),
      version: cycle('1.1', '1.10', '2'),
      card: cycle('12345678901234567891', '12345678901234567892'),
      grade: cycle('1', '2', 'x'),
      named: cycle('1', '2'),
    };
    const { featureNames } = await fit(table(columns), { categoricalCols: ['named'] });
    expect(featureNames).toEqual(
      expect.arrayContaining(['zip=02134', 'version=1.10', 'card=12345678901234567892', 'grade=1', 'named=1']),
    );
  });

  test('a column that a reader was told to keep as text stays so', async () => {
    const path = join(folder(), 't.csv');
    writeFileSync(path, 'zip,y\n10001,a\n10002,b\n10001,b\n');
    const encoder = await fit(readCsv(path, { ...from.options, dtype: { zip: 'string' } }));
    expect(encoder.featureNames).toContain('zip=10001');

    const json = join(folder(), 't.jsonl');
    writeFileSync(json, '{"zip":"10001","sum":"1.50","y":"a"}\n{"zip":"10002","sum":"2.25","y":"b"}\n');
    const { featureNames } = await fit(readJson(json, { ...from.options, dtype: { zip: 'string' }, onWarning() {} }));
    expect(featureNames).toEqual(['sum', 'zip (other)', 'zip=10001', 'zip=10002']);
  });

  test('a label is a quantity when asked for, and otherwise classes however many values it has', async () => {
    const { target } = await fit(from({ noise, y: typed.total }));
    expect((await fit(from({ noise, y: spelled.total }), { task: 'regression' })).target).toEqual(target);
    expect((await fit(from({ noise, y: spelled.visits }))).classes).toEqual(['0', '1', '2', '3']);
    expect((await fit(from({ noise, y: spelled.visits }), { task: 'regression' })).target.mean).toBe(1.5);
    expect((await fit(from({ noise, y: spelled.total }))).classes).toHaveLength(120);
  });
});
