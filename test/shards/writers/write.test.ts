import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as arrow from 'apache-arrow';
import { expect, test } from 'vitest';
import { readArrow, readCsv, readParquet, XShards } from '../../../src/index.ts';
import { readFeed, tensor } from '../feed/harness.ts';
import { ids, range } from '../harness.ts';
import { contentOf, useFiles } from '../readers/files.ts';

const { shared, folder, load } = useFiles();
const from = (data, partitions = 5) => XShards.from(data, { ...shared, partitions });
const column = (values, type) => arrow.vectorFromArray(values, type);
const item = (type) => new arrow.Field('item', type, true);

const scalars = {
  'a "name", odd': column(['x,"y"\r\nz', null, ' é ', ''], new arrow.Utf8()),
  whole: column([1, null, -2, 3], new arrow.Int32()),
  long: column([2n ** 60n + 1n, null, 0n, -1n], new arrow.Int64()),
  double: column([0.1 + 0.2, null, NaN, -1e300], new arrow.Float64()),
  flag: column([true, null, false, true], new arrow.Bool()),
  day: column([0, null, -86_400_000, 86_400_000], new arrow.DateDay()),
  time: column([1, null, 1.7e12, 1000], new arrow.TimestampMillisecond()),
};
const nested = {
  point: column([[1, 2], null, [3, 4], [5, 6]], new arrow.FixedSizeList(2, item(new arrow.Float32()))),
  tags: column([['a'], null, [], ['b', null]], new arrow.List(item(new arrow.Utf8()))),
  bytes: column([Uint8Array.of(0, 255), null, Uint8Array.of(), Uint8Array.of(1)], new arrow.Binary()),
};

test.each([
  ['writeCsv', 'out.csv', readCsv, scalars],
  ['writeCsv', 'out.tsv.gz', readCsv, scalars],
  ['writeParquet', 'out.parquet', readParquet, { ...scalars, ...nested }],
  ['writeArrow', 'out.arrow', readArrow, { ...scalars, ...nested }],
])('%s to %s keeps every type and value, in one file or many', async (method, name, reader, columns) => {
  const shards = await from(new arrow.Table(columns));
  const expected = { ...(await contentOf(shards)), warnings: [] };
  for (const partitioned of [false, true]) {
    const path = join(folder(), 'new', name);
    await shards[method](path, { partitioned });
    expect(await load(reader, path)).toEqual(expected);
    expect(readdirSync(partitioned ? path : join(path, '..'))).toHaveLength(partitioned ? 5 : 1);
  }
});

test.each([
  ['writeCsv', readCsv],
  ['writeParquet', readParquet],
  ['writeArrow', readArrow],
])('%s handles dictionaries that differ by partition, and no rows', async (method, reader) => {
  const path = join(folder(), 'out');
  const shards = await (await from(ids(20))).transformShard(async (table) => {
    const { vectorFromArray } = await import('apache-arrow');
    return { n: table.getChild('id'), word: vectorFromArray([...table.getChild('id')].map((id) => `w${id}`)) };
  });
  await shards[method](path);
  expect((await load(reader, path)).columns.word).toEqual(range(20).map((id) => `w${id}`));
  await (await shards.filter(() => false))[method](path);
  expect((await load(reader, path)).columns).toEqual({ n: [], word: [] });
});

test('text that a spreadsheet would run gets an apostrophe, unless that is turned off', async () => {
  const texts = ['=1+1', ' @SUM(A1)', '-2+3', '\t=1', '-5', 'a=b', 'a;=1'];
  const shards = await from({ '+name': texts, n: texts.map(() => -1) });
  const path = join(folder(), 'out.csv');
  const written = async (options) => {
    await shards.writeCsv(path, options);
    return (await load(readCsv, path, { header: false, dtype: 'string', sep: ',' })).columns[0];
  };
  expect(await written({})).toEqual(["'+name", "'=1+1", "' @SUM(A1)", "'-2+3", "'\t=1", '-5', 'a=b', 'a;=1']);
  expect(readFileSync(path, 'utf8')).toContain('"a;=1",-1');
  expect(await written({ escapeFormulas: false, header: false })).toEqual(texts);
});

test('CSV holds lists as JSON and bytes as base64', async () => {
  const path = join(folder(), 'out.csv');
  await (await from(new arrow.Table(nested).slice(0, 1), 1)).writeCsv(path);
  expect(readFileSync(path, 'utf8')).toBe('point,tags,bytes\n"[1.0,2.0]","[""a""]",AP8=\n');
});

test('a write that fails leaves the earlier file and nothing else', async () => {
  const root = folder({ 'out.csv': 'earlier' });
  const shards = await from(new arrow.Table({ span: column([1n], new arrow.DurationSecond()) }), 1);
  await expect(shards.writeCsv(join(root, 'out.csv'))).rejects.toThrow(/"span"/);
  expect([readdirSync(root), readFileSync(join(root, 'out.csv'), 'utf8')]).toEqual([['out.csv'], 'earlier']);
});

test('a folder loses the parts of an earlier export, but never other files', async () => {
  const root = folder({ 'part-00007.csv': 'id\n9\n' });
  const shards = await from(ids(4), 2);
  await shards.writeCsv(root, { partitioned: true });
  expect(readdirSync(root)).toEqual(['part-00000.csv', 'part-00001.csv']);
  await expect(shards.writeCsv(folder({ 'thesis.txt': '' }), { partitioned: true })).rejects.toThrow(/thesis.txt/);
  await expect(shards.writeCsv(root)).rejects.toThrow(/is a folder.*partitioned/);
});

test('Parquet refuses names that it would change', async () => {
  await expect((await from({ a: [1], A: [2] }, 1)).writeParquet(join(folder(), 'x'))).rejects.toThrow(
    /differ only in case/,
  );
});

test.each([
  ['rows.parquet', readParquet],
  ['rows.arrow', readArrow],
])('%s of version 1 opens whole, with the pending steps of its images', async (name, reader) => {
  const shards = await reader(new URL(`../../fixtures/shards-v1/${name}`, import.meta.url), shared);
  expect((await contentOf(await shards.drop('image'))).columns).toEqual({
    name: ['a', null],
    seen: [86_400_000, null],
    point: [
      [1, 2],
      [3, 4],
    ],
  });
  const { inputs } = await readFeed(shards, { inputs: [tensor([2, 2, 1])], featureCols: ['image'] });
  expect(inputs[0]).toEqual([-0.5, 0, 0.5, 2, 2, 1.5, -0.5, -0.5].map((value) => expect.closeTo(value, 5)));
});

test('a map is written with keys that are declared not null, and one with a null key is refused', async () => {
  const entries = new arrow.Struct([new arrow.Field('key', new arrow.Utf8(), true), item(new arrow.Int32())]);
  const mapWith = (key) => {
    const child = column([{ key, item: 1 }], entries).data[0];
    const type = new arrow.Map_(new arrow.Field('entries', entries, true));
    const data = arrow.makeData({ type, length: 1, valueOffsets: Int32Array.of(0, 1), child });
    return from(new arrow.Table({ counts: new arrow.Vector([data]) }), 1);
  };
  const path = join(folder(), 'out.arrow');
  await (await mapWith('a')).writeArrow(path);
  const [written] = arrow.tableFromIPC(readFileSync(path)).schema.fields[0].type.children;
  expect([written.nullable, written.type.children[0].nullable]).toEqual([false, false]);
  await expect((await mapWith(null)).writeArrow(path)).rejects.toThrow('"counts" is a map with a null key');
});

test('writeArrow keeps dictionary-encoded text inside a large list', async () => {
  const [child] = column(['a', 'b', 'a']).data;
  const type = new arrow.LargeList(item(child.type));
  const lists = arrow.makeData({ type, length: 2, valueOffsets: BigInt64Array.of(0n, 1n, 3n), child });
  const path = join(folder(), 'large-list.arrow');
  await (await from(new arrow.Table({ tags: arrow.makeVector(lists) }), 2)).writeArrow(path);
  const written = arrow.tableFromIPC(readFileSync(path)).getChild('tags');
  expect([...written].map((tags) => [...tags])).toEqual([['a'], ['b', 'a']]);
});
