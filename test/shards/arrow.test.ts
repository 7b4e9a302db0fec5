/** The columnar kernels, against reading the same cells through Arrow's own accessors. */
import * as arrow from 'apache-arrow';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { conformTable } from '../../shards/arrow/cast.ts';
import { concatTables } from '../../shards/arrow/concat.ts';
import { decodeTable, encodeTable } from '../../shards/arrow/ipc.ts';
import { tableOf } from '../../shards/arrow/table.ts';
import { NO_ROW, takeRows } from '../../shards/arrow/take.ts';
import { unifySchemas } from '../../shards/arrow/unify.ts';
import { recordsOf } from '../../shards/arrow/values.ts';

const item = (type) => new arrow.Field('item', type, true);
const orNull = (values) => fc.option(values, { freq: 4 });
const text = fc.string({ unit: 'grapheme', maxLength: 40, size: 'max' }).filter((value) => value[0] !== '\ufeff');
const small = fc.integer({ min: 0, max: 100 });
const TYPES = [
  [new arrow.Null(), fc.constant(null)],
  [new arrow.Bool(), fc.boolean()],
  [new arrow.Uint8(), small],
  [new arrow.Int16(), small],
  [new arrow.Int64(), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
  [new arrow.Float16(), small],
  [new arrow.Float64(), fc.double()],
  [new arrow.TimestampMicrosecond(), fc.integer()],
  [new arrow.Utf8(), text],
  [new arrow.LargeUtf8(), text],
  [new arrow.Binary(), fc.uint8Array()],
  [new arrow.Dictionary(new arrow.Utf8(), new arrow.Int8()), fc.constantFrom('a', 'b', 'c', 'd', '')],
  [new arrow.List(item(new arrow.Utf8())), fc.array(orNull(text), { maxLength: 3 })],
  [new arrow.FixedSizeList(3, item(new arrow.Uint8())), fc.array(orNull(small), { minLength: 3, maxLength: 3 })],
  [new arrow.FixedSizeList(40, item(new arrow.Float32())), fc.array(small, { minLength: 40, maxLength: 40 })],
  [new arrow.Struct([new arrow.Field('on', new arrow.Bool(), true)]), fc.record({ on: orNull(fc.boolean()) })],
];

const plain = (cell) => (cell instanceof arrow.Vector ? [...cell] : (cell?.toJSON?.() ?? cell));
const cellsOf = (table) => [...table.getChild('x')].map(plain);

test.each(TYPES)('taking, joining and encoding slices of %s keeps every cell', (type, values) => {
  // Arrow's builder drops the items of trailing null lists, so each chunk ends on a value.
  const chunk = fc.tuple(fc.array(orNull(values), { maxLength: 20 }), values, fc.nat(9));
  fc.assert(
    fc.property(fc.array(chunk, { minLength: 1, maxLength: 3 }), fc.array(orNull(fc.nat())), (chunks, picks) => {
      const tables = chunks.map(([cells, last, skip]) =>
        tableOf([
          [
            'x',
            arrow
              .vectorFromArray([...cells, last], type)
              .data[0].slice(Math.min(skip, cells.length), Math.max(1, cells.length + 1 - skip)),
          ],
        ]),
      );
      const cells = tables.flatMap(cellsOf);
      const whole = decodeTable(encodeTable(concatTables(tables)));
      expect(cellsOf(whole)).toEqual(cells);
      for (const [source, expected] of [
        [whole, cells],
        [tables[0], cellsOf(tables[0])],
      ]) {
        const rows = Uint32Array.from(picks, (pick) => (pick === null ? NO_ROW : pick % expected.length));
        expect(cellsOf(decodeTable(encodeTable(takeRows(source, rows))))).toEqual(
          [...rows].map((row) => (row === NO_ROW ? null : expected[row])),
        );
      }
    }),
    { seed: 1, numRuns: 40 },
  );
});

const column = (values, type) => tableOf([['x', arrow.vectorFromArray(values, type)]]);
const together = (...tables) => {
  const schema = unifySchemas(tables.map((table) => table.schema));
  return recordsOf(concatTables(tables.map((table) => conformTable(table, schema)))).map((row) => row.x);
};

test('columns of different types widen without changing a value', () => {
  expect(together(column([1, null], new arrow.Int8()), column([0.5], new arrow.Float32()))).toEqual([1, null, 0.5]);
  expect(together(column([2 ** 32 - 1], new arrow.Uint32()), column([-1], new arrow.Int32()))).toEqual([
    2n ** 32n - 1n,
    -1n,
  ]);
  const [day, instant] = [new Date('1960-01-02'), new Date('2020-01-02T03:04:05.678Z')];
  expect(together(column([day], new arrow.DateDay()), column([instant], new arrow.TimestampMicrosecond()))).toEqual([
    day,
    instant,
  ]);
  const pairs = column([[1, 2]], new arrow.FixedSizeList(2, item(new arrow.Int32())));
  expect(together(pairs, column([[0.5]], new arrow.List(item(new arrow.Float64()))))).toEqual([
    Float64Array.of(1, 2),
    Float64Array.of(0.5),
  ]);
});

test('a value that the wider type would round is refused', () => {
  expect(() => together(column([2n ** 53n + 1n], new arrow.Int64()), column([0.5], new arrow.Float64()))).toThrow(
    /"x".*9007199254740993 exactly/,
  );
});

test('a decimal reads as the nearest number', () => {
  const minus125 = Uint32Array.of(-125, -1, -1, -1);
  expect(recordsOf(column([minus125], new arrow.Decimal(2, 10)))).toEqual([{ x: -1.25 }]);
});

test.each([arrow.DenseUnion, arrow.SparseUnion])('rows of a union are refused with the way out', (Union) => {
  const type = new Union([0, 1], [new arrow.Field('n', new arrow.Int32()), new arrow.Field('s', new arrow.Utf8())]);
  const builder = arrow.makeBuilder({ type, valueToChildTypeId: (_, value) => Number(typeof value === 'string') });
  const table = tableOf([['x', builder.append(1).append('a').finish().flush()]]);
  const refusal = /type Union<Int32 \| Utf8> cannot be copied. Leave that column out/;
  expect(() => takeRows(table, Uint32Array.of(1))).toThrow(refusal);
  expect(() => concatTables([table, table])).toThrow(refusal);
});
