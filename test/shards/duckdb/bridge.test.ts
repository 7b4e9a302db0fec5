import * as arrow from 'apache-arrow';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { withDatabase } from '../../../shards/duckdb/database.ts';
import { identifier, literal } from '../../../shards/duckdb/sql.ts';

const context = { self: { threads: 1, memoryBytes: 2 ** 28 } };
const item = (type) => new arrow.Field('item', type, true);
const plain = (value) => {
  if (value instanceof arrow.Vector || value instanceof Uint8Array) return [...value].map(plain);
  return value instanceof arrow.StructRow ? Object.values(value.toJSON()).map(plain) : value;
};
const text = fc.string({ unit: 'binary', maxLength: 30 }).filter((value) => !value.startsWith('\ufeff'));

test.each([
  [new arrow.Int32(), fc.integer()],
  [new arrow.Int64(), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
  [new arrow.Uint8(), fc.nat(255)],
  [new arrow.Float64(), fc.double()],
  [new arrow.Float16(), fc.nat(100)],
  [new arrow.Bool(), fc.boolean()],
  [new arrow.Utf8(), text],
  [new arrow.LargeUtf8(), text],
  [new arrow.Binary(), fc.uint8Array({ maxLength: 30 })],
  [new arrow.Dictionary(new arrow.Utf8(), new arrow.Int32()), text],
  [new arrow.DateDay(), fc.nat(30_000).map((days) => days * 86_400_000)],
  [new arrow.TimestampMillisecond('UTC'), fc.nat()],
  [new arrow.List(item(new arrow.Utf8())), fc.array(fc.option(text))],
  [new arrow.FixedSizeList(2, item(new arrow.Int32())), fc.tuple(fc.integer(), fc.integer())],
  [
    new arrow.Struct([new arrow.Field('a', new arrow.Utf8(), true), new arrow.Field('b', new arrow.Bool(), true)]),
    fc.record({ a: fc.option(text), b: fc.boolean() }),
  ],
])('a sliced column of %s keeps its values and nulls through a sort', async (type, values) => {
  const column = arrow.vectorFromArray(fc.sample(fc.option(values as never), { seed: 1, numRuns: 2200 }), type);
  const table = new arrow.Table({ column }).slice(3);
  const result = await withDatabase(context, async (database) => {
    await database.load('t', table);
    return database.query('SELECT * FROM t ORDER BY rowid DESC');
  });
  expect(plain(result.getChildAt(0)).reverse()).toEqual(plain(column).slice(3));
});

test('decimals and maps cross in both directions', () =>
  withDatabase(context, async (database) => {
    await database.load('t', await database.query("SELECT -1.5 a, -123456789012.25 b, MAP {'k': 2} c"));
    expect(await database.rows('SELECT a::TEXT a, b::TEXT b, c::TEXT c FROM t')).toEqual([
      { a: '-1.5', b: '-123456789012.25', c: '{k=2}' },
    ]);
  }));

test('a sum is 64 bits wide, and refused beyond that', () =>
  withDatabase(context, async (database) => {
    expect(await database.rows('SELECT sum(-i) s FROM range(4) t(i)')).toEqual([{ s: -6n }]);
    await expect(database.query('SELECT sum(9223372036854775807) s FROM range(4)')).rejects.toThrow(/"s".*64 bits/);
  }));

test('a query that fails late rejects instead of ending early', () =>
  withDatabase(context, async (database) => {
    const sql = "SELECT CASE WHEN i = 900000 THEN error('late') ELSE i END FROM range(1000000) t(i)";
    await expect(database.query(sql)).rejects.toThrow('late');
  }));

test('an empty result keeps its schema', async () => {
  const table = await withDatabase(context, (database) => database.query("SELECT 1 a, ['x'] b WHERE false"));
  expect([table.numRows, table.schema.fields.map(String)]).toEqual([0, ['a: Int32', 'b: List<Utf8>']]);
});

test('quoted names and values stay what they are', () =>
  withDatabase(context, async (database) => {
    const name = 'a"; --';
    const text = "it's\0'); --";
    expect(await database.rows(`SELECT ${literal(text)} AS ${identifier(name)}`)).toEqual([{ [name]: text }]);
    for (const value of [0.1, -3, 1e300, NaN, -Infinity, 2n ** 60n, true, null]) {
      const result = await database.query(`SELECT $value AS ${identifier(name)}`, new Map([['value', value]]));
      expect(result.toArray().map((row) => row.toJSON())).toEqual([{ [name]: value }]);
    }
  }));
