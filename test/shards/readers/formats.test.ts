import { closeSync, openSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { tableFromArrays, tableToIPC } from 'apache-arrow';
import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { readByEnding } from '../../../shards/readers/by-ending.ts';
import { readArrow, readCsv, readImages, readJson, readParquet, readTfRecord } from '../../../src/index.ts';
import { range } from '../harness.ts';
import { contentOf, useFiles } from './files.ts';
import { floats, integers, strings, tfrecords } from './tfrecords.ts';

const { shared, folder, file, load } = useFiles();
const fixture = (name) => fileURLToPath(new URL(`../../fixtures/files/${name}`, import.meta.url));

describe('JSON', () => {
  const read = (content, options = {}) => load(readJson, file(content, 'data.json'), options);
  const records = [
    { id: 1, text: 'a"},\n{', when: '2024-01-31', tags: ['x'], at: { x: 1 } },
    { text: 'NA', id: 2.5, tags: [], at: { y: 'é' }, late: true },
    { id: null },
  ];
  const lines = records.map((record) => JSON.stringify(record)).join('\n');

  test.each([
    ['lines', lines],
    ['lines with a mark, CRLF and gaps', `\ufeff${lines.replaceAll('\n', '\r\n \r\n')}\r\n`],
    ['an array', JSON.stringify(records)],
    ['an indented array', JSON.stringify(records, null, 2)],
    ['indented objects', records.map((record) => JSON.stringify(record, null, 2)).join('\n')],
  ])('%s read alike wherever they are cut', async (_, content) => {
    for (const partitions of [1, 11]) {
      expect((await read(content, { partitions })).columns).toEqual({
        id: [1, 2.5, null],
        text: ['a"},\n{', 'NA', null],
        when: [Date.parse('2024-01-31'), null, null],
        tags: [['x'], [], null],
        at: [{ x: 1, y: null }, { x: null, y: 'é' }, null],
        late: [null, true, null],
      });
    }
  });

  test('long numbers, quoted numbers and unusual keys are kept', async () => {
    const { columns } = await read('{"a":9007199254740993,"A":"007","":[9007199254740993],"x/~y":1,"*":2,"7":3}\n{}');
    expect(columns).toEqual({
      a: [9007199254740993n, null],
      A: ['007', null],
      2: [[9007199254740993n], null],
      'x/~y': [1, null],
      '*': [2, null],
      7: [3, null],
    });
  });

  test('a malformed line is reported, or skipped and counted', async () => {
    const content = '{"a":1}\n\n{"a":\n[2]\n{"a":3}\n';
    await expect(read(content)).rejects.toThrow(/data.json, line 3: .*not valid JSON.*skipMalformed/);
    const { columns, warnings } = await read(content, { skipMalformed: true });
    expect([columns, warnings]).toEqual([{ a: [1, 3] }, [expect.stringContaining('2 malformed rows')]]);
  });

  test.each([
    ['[\n{"a":1},\n{"a":}\n]', /line 3: .*not valid JSON/],
    ['[{"a":1},\n{"a":2}', /line 2: the array is not closed/],
    ['[1, 2]', /line 1: "1" is not an object/],
    ['[]', /has no rows/],
    ['// note\n[{"a":1}]', /line 1: .*not valid JSON/],
    [`{"a":${'['.repeat(50_000)}${']'.repeat(50_000)}}`, /line 1: .*nested more than 32/],
  ])('what is no table is refused (%#)', async (content, message) => {
    await expect(read(content, { skipMalformed: true })).rejects.toThrow(message);
  });
});

const stored = {
  id: range(20).map((row) => 2n ** 53n + BigInt(row)),
  name: range(20).map((row) => (row === 1 ? null : `né ${row}`)),
  kind: range(20).map((row) => 'ab'[row % 2]),
  day: range(20).map((row) => Date.UTC(2024, 0, 1 + row)),
  point: range(20).map((row) => [row, 0.5]),
  tags: range(20).map((row) => Array(row % 3).fill('x')),
};

describe.each([
  ['table.parquet', readParquet],
  ['lz4.feather', readArrow],
  ['zstd.feather', readArrow],
  ['table.arrows', readArrow],
])("pyarrow's %s", (name, reader) => {
  test.each([1, 3, 22])('arrives exactly in %i partitions', async (partitions) => {
    const { columns, types } = await load(reader, fixture(name), { partitions });
    expect(columns).toEqual(stored);
    expect(types).toMatchObject({ name: 'Utf8', point: 'FixedSizeList[2]<Float32>' });
  });

  test('gives chosen columns from several files, under a name that looks like a glob', async () => {
    const bytes = readFileSync(fixture(name));
    const { columns } = await load(reader, folder({ [`[1]${name}`]: bytes, [`k=v/${name}`]: '', [name]: bytes }), {
      columns: ['kind', 'id'],
    });
    expect(Object.entries(columns)).toEqual(
      ['kind', 'id'].map((column) => [column, [...stored[column], ...stored[column]]]),
    );
  });

  test.each([readFileSync(fixture(name)).subarray(0, -30), 'a,b\n1,2\n3,4\n5,6\n', ''])(
    'is not confused with a damaged file (%#)',
    async (content) => {
      await expect(reader(file(content, name), shared)).rejects.toThrow(`${name} is not a`);
    },
  );
});

test('Parquet decimals become doubles only when those keep their digits', async () => {
  const path = fixture('decimals.parquet');
  expect((await load(readParquet, path, { columns: ['price'] })).columns.price).toEqual([19.99, -0.1]);
  await expect(readParquet(path, shared)).rejects.toThrow(/"long".*decimals: 'string'/);
  expect((await load(readParquet, path, { decimals: 'string' })).columns.long[0]).toBe(
    '12345678901234567890.120000000000000000',
  );
});

test('Parquet columns keep their names, and what would be misread is refused', async () => {
  const path = fixture('odd.parquet');
  expect((await load(readParquet, path, { columns: ['a', 'A', 'C3'] })).columns).toEqual({ a: [2], A: [3], C3: [4] });
  await expect(readParquet(path, shared)).rejects.toThrow(/"wide" has decimals of more than 38 digits/);
  await expect(readParquet(fixture('twice.parquet'), shared)).rejects.toThrow('two columns named "a"');
});

test.each([1, 2, 5])('large lists, views and decimals of any width arrive in %i partitions', async (partitions) => {
  const shards = await readArrow(fixture('layouts.feather'), { ...shared, partitions });
  const { types, columns } = await contentOf(await shards.select('lists', 'record', 'kind'));
  expect(types).toEqual({
    lists: 'List<List<Utf8>>',
    record: 'Struct<{x:List<Int32>}>',
    kind: 'Dictionary<Int32, Utf8>',
  });
  expect(columns).toEqual({
    lists: [[['a'], []], null, [['b', null]]],
    record: [{ x: [1] }, { x: [] }, null],
    kind: ['a', null, 'b'],
  });
  const rows = await shards.head();
  for (const name of ['d32', 'd64', 'd256']) {
    expect(rows.map((row) => row[name])).toEqual([1.5, null, -2.25]);
    expect((await shards.describe(name))[name]).toMatchObject({ min: -2.25, max: 1.5 });
  }
});

test('a column without a name is refused, since Arrow would lose its values', async () => {
  const path = file(tableToIPC(tableFromArrays({ a: [1], '': [2] })), 'data.arrows');
  await expect(readArrow(path, shared)).rejects.toThrow('empty name');
  const shards = await readArrow(path, { ...shared, columns: ['a'] });
  expect(await shards.head()).toEqual([{ a: 1 }]);
  await expect(shards.rename({ a: '' })).rejects.toThrow('empty name');
  await expect(shards.withColumn('', () => 1)).rejects.toThrow('empty name');
});

describe('TFRecord', () => {
  const bytes = tfrecords(
    { label: integers(-1), point: floats(0.5, 2), ids: integers(1, 2n ** 60n), text: strings('é'), raw: strings('a') },
    { raw: strings([0xff]), ids: integers(), point: floats(3, 4), label: integers(7) },
    { label: integers(0), text: strings('') },
  );

  test.each([1, 4])('features become scalars, tensors and lists in %i partitions', async (partitions) => {
    const { types, columns } = await load(readTfRecord, file(gzipSync(bytes), 'a.tfrecord.gz'), { partitions });
    expect(types).toEqual({
      ids: 'List<Int64>',
      label: 'Int32',
      point: 'FixedSizeList[2]<Float32>',
      raw: 'Binary',
      text: 'Utf8',
    });
    expect(columns).toEqual({
      ids: [[1n, 2n ** 60n], [], null],
      label: [-1, 7, 0],
      point: [[0.5, 2], [3, 4], null],
      raw: [[0x61], [0xff], null],
      text: ['é', null, ''],
    });
  });

  test.each([
    [bytes.map((byte, at) => (at === 30 ? byte ^ 1 : byte)), /a.tfrecord: the record at byte 0 has a wrong checksum/],
    [bytes.subarray(0, -1), /cut short/],
    [gzipSync(bytes), /gzipped but not named .gz/],
    [tfrecords({ a: integers(1) }, { a: floats(1) }), /"a" holds whole numbers in some records and floats/],
  ])('a damaged file is refused (%#)', async (content, message) => {
    await expect(readTfRecord(file(content, 'a.tfrecord'), shared)).rejects.toThrow(message);
  });
});

describe('images', async () => {
  const raw = (pixels, width, channels) =>
    sharp(Uint8Array.from(pixels), { raw: { width, height: pixels.length / width / channels, channels } });
  const files = {
    'cat/a.PNG': await raw([1, 2, 3, 255, 4, 5, 6, 9], 2, 4).png().toBuffer(),
    'cat/more/b.png': await raw([7, 8], 1, 1).toColourspace('b-w').png().toBuffer(),
    'dog/turned.jpg': await raw(Array(24).fill(128), 4, 3).withMetadata({ orientation: 6 }).jpeg().toBuffer(),
    'dog/.DS_Store': 'x',
    'notes.txt': 'x',
  };

  test('each subfolder is a class, and pixels are upright RGB', async () => {
    const { columns } = await load(readImages, folder(files), { partitions: 4 });
    expect(columns.label).toEqual(['cat', 'cat', 'dog']);
    expect(columns.path[0]).toMatch(/cat.a.PNG$/);
    expect(columns.image).toEqual([
      { height: 1, width: 2, channels: 3, pixels: [1, 2, 3, 4, 5, 6] },
      { height: 2, width: 1, channels: 3, pixels: [7, 7, 7, 8, 8, 8] },
      { height: 4, width: 2, channels: 3, pixels: Array(24).fill(128) },
    ]);
  });

  test.each([1, 3, 4])('every image gets the chosen size and %i channels', async (channels) => {
    const { columns } = await load(readImages, folder(files), { channels, size: [3, 5] });
    expect(columns.image.map(({ height, width, pixels }) => [height, width, pixels.length])).toEqual(
      Array(3).fill([3, 5, 15 * channels]),
    );
  });

  test('a broken image is named, or skipped and counted', async () => {
    const root = folder({ ...files, 'cat/broken.png': files['cat/a.PNG'].subarray(0, 50) });
    await expect(readImages(root, shared)).rejects.toThrow(/broken.png cannot be decoded.*skipMalformed/);
    const { columns, warnings } = await load(readImages, root, { skipMalformed: true });
    expect([columns.label.length, warnings]).toEqual([3, [expect.stringContaining('skipped 1 of 4')]]);
  });
});

describe('any format', async () => {
  const samples = {
    'a.data': `n,m\n${range(50)
      .map((row) => `${row},x\n`)
      .join('')}`,
    'a.jsonl': range(50)
      .map((n) => JSON.stringify({ n }))
      .join('\n'),
    'a.parquet': readFileSync(fixture('table.parquet')),
    'a.feather': readFileSync(fixture('lz4.feather')),
    'a.tfrecord': tfrecords(...range(50).map((n) => ({ n: integers(n) }))),
    'a.png': await sharp({ create: { width: 2, height: 2, channels: 3, background: 'red' } })
      .png()
      .toBuffer(),
  };

  test.each(Object.entries(samples))('%s is streamed to executors that cannot see it', async (name, content) => {
    const path = file(content, name);
    const { path: _, label: __, ...visible } = (await load(readByEnding, path, { partitions: 3 })).columns;
    // A descriptor's path means something else in every other process.
    const descriptor = openSync(path, 'r');
    const hidden = join(folder(), name);
    symlinkSync(`/dev/fd/${descriptor}`, hidden);
    const { columns } = await load(readByEnding, hidden, { partitions: 3 }).finally(() => closeSync(descriptor));
    expect(Object.values(visible)[0].length).toBeGreaterThan(0);
    expect(columns).toMatchObject(visible);
  });

  test('a partition is rebuilt from its file, unless the file has changed', async () => {
    const path = file('n\n1\n2\n');
    const shards = await readCsv(path, shared);
    await shards.uncache();
    expect((await contentOf(shards)).columns.n).toEqual([1, 2]);
    writeFileSync(path, 'n\n3\n4\n');
    await expect(shards.collect()).rejects.toThrow(/data.csv has been changed/);
  });
});
