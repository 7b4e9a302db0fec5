import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Cluster, readArrow, readCsv, readJson, readParquet, readTfRecord, TabularEncoder, XShards } from 'shardfit';
import { describe, expect, onTestFinished, test } from 'vitest';
import { withDatabase } from '../../../shards/duckdb/database.ts';
import { nameOf, parseFolderKey } from '../../../shards/readers/folders/names.ts';
import { contentOf, useFiles } from './files.ts';
import { expectAsInSpark } from './spark-tables.ts';
import { integers, tfrecords } from './tfrecords.ts';

const { shared, folder, load } = useFiles();

/** A CSV file in each folder, whose one row is its number. */
const tableIn = (...folders: string[]) =>
  folder(Object.fromEntries(folders.map((name, id) => [`${name}/part.csv`, `id\n${id}\n`])));
const filesBelow = (path: string) =>
  readdirSync(path, { recursive: true })
    .filter((name) => /part-\d+\./.test(name))
    .sort();

test('folders that Spark wrote give the tables that Spark reads', async () => {
  const fixture = fileURLToPath(new URL('../../fixtures/spark-folders', import.meta.url));
  expect(Object.keys(await expectAsInSpark(fixture, shared))).toHaveLength(4);
});

test('any column and value come back from the name of their folder', () => {
  const text = fc.string({
    unit: fc.oneof(fc.constantFrom(...'%=/._~41é'), fc.string({ unit: 'binary', maxLength: 1 })),
  });
  fc.assert(
    fc.property(text.filter(Boolean), fc.option(text), (column, value) => {
      const name = nameOf([column, value]);
      expect(name).toMatch(/^[^._=/][^=/\\\0]*=[^=/\\\0]*$/);
      expect(parseFolderKey(name)).toEqual([column, value]);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.each([
  [['-5', '01', '12'], 'Int32', [-5, 1, 12]],
  [['1', '9007199254740993'], 'Int64', [1n, 9007199254740993n]],
  [['1', '1.5e%2B20', 'NaN'], 'Float64', [1, 1.5e20, Number.NaN]],
  [['2024-02-29', '__HIVE_DEFAULT_PARTITION__'], 'Date32<DAY>', [Date.UTC(2024, 1, 29), null]],
  [['1970-01-01 00%3A00%3A01.5', '1970-01-02'], 'Timestamp<MILLISECOND>', [1500, 86_400_000]],
  [['__HIVE_DEFAULT_PARTITION__'], 'Null', [null]],
  ...[
    ['1.1', '1.10'],
    ['07', '7'],
    ['2023-02-29'],
    ['Nan'],
    ['1e999'],
    ['1'.repeat(20)],
    ['', '1'],
    ['100%', 'a+b=c'],
  ].map((texts) => [texts, 'Utf8', texts]),
])('the values %j are %s', async (texts, type, values) => {
  const { types, columns, warnings } = await load(readCsv, tableIn(...texts.map((text) => `k=${text}`)));
  const byId = texts.map((_, id) => columns.k[columns.id.indexOf(id)]);
  expect([types.k, byId, warnings]).toEqual([type, values, []]);
});

test('dtype and like choose the type, and a code that loses its zeros is told of', async () => {
  const path = tableIn('zip=01234/ok=true', 'zip=99999/ok=false');
  expect((await load(readCsv, path)).warnings).toEqual([expect.stringContaining('01234 loses its zeros')]);
  expect(await load(readCsv, path, { dtype: { zip: 'string', ok: 'boolean', id: 'float64' } })).toMatchObject({
    types: { id: 'Float64' },
    columns: { zip: ['01234', '99999'], ok: [true, false] },
    warnings: [],
  });
  await expect(readCsv(path, { ...shared, dtype: { ok: 'date' } })).rejects.toThrow(
    "the value 'true', which is not a valid date",
  );
  const trained = await readCsv(tableIn('zip=01234/y=a', 'zip=01234/y=b', 'zip=K1A/y=b'), shared);
  const like = await TabularEncoder.fit(trained, { labelCol: 'y', featureCols: ['zip'], onWarning: () => {} });
  expect((await load(readCsv, path, { like })).columns.zip).toEqual(['01234', '99999']);
});

describe('every reader gives each row its own folder', () => {
  const sizes = [7, 0, 1, 30, 2];
  const idsOf = (k) => Array.from({ length: sizes[k] }, (_, row) => 100 * k + row);
  const ids = sizes.flatMap((_, k) => idsOf(k));
  const expected = { id: ids, k: ids.map((id) => Math.floor(id / 100)) };
  const text = (name, contentOf) => async () =>
    folder(Object.fromEntries(sizes.map((_, k) => [`k=${k}/${name}`, contentOf(idsOf(k))])));
  const written = (write, name) => async () => {
    const path = folder();
    const all = await XShards.from({ id: Int32Array.from(ids) }, { ...shared, partitions: 1 });
    for (const k of sizes.keys()) {
      await (await all.filter(({ id }, k) => Math.floor(id / 100) === k, k))[write](join(path, `k=${k}`, name));
    }
    return path;
  };

  test.each([
    ['CSV', readCsv, text('a.csv.gz', (own) => gzipSync(['id', ...own].join('\n\n')))],
    ['JSON', readJson, text('a.jsonl', (own) => own.map((id) => JSON.stringify({ id })).join('\n'))],
    ['TFRecord', readTfRecord, text('a.tfrecord', (own) => tfrecords(...own.map((id) => ({ id: integers(id) }))))],
    ['Parquet', readParquet, written('writeParquet', 'a.parquet')],
    ['Arrow', readArrow, written('writeArrow', 'a.arrow')],
  ])('%s', async (_, reader, make) => {
    const path = await make();
    for (const partitions of [1, 3, 45]) {
      const { columns } = await load(reader, path, { partitions });
      expect({ ...columns, id: columns.id.map(Number) }).toEqual(expected);
    }
    expect((await load(reader, path, { columns: ['k'], partitions: 3 })).columns).toEqual({ k: expected.k });
    const chosen = await load(reader, path, {
      columns: ['k', 'id'],
      where: { k: [2, 4] },
      dtype: { k: 'string' },
      partitions: 1,
    });
    expect(Object.entries(chosen.columns).join(' ')).toBe('k,2,4,4 id,200,400,401');
  });

  test('also past rows that are skipped, and when a partition is rebuilt', async () => {
    const cluster = await Cluster.local({ executors: 1 });
    onTestFinished(() => cluster.stop());
    const path = folder({ 'k=a/1.csv': 'x,y\n1,2\n3,4,5\n6,7\n', 'k=b/1.csv': 'x,y\n8,9\n' });
    const shards = await readCsv(path, { cluster, partitions: 1, skipMalformed: true, onWarning: () => {} });
    process.kill(cluster.executors[0].pid, 'SIGKILL');
    expect((await contentOf(shards)).columns).toEqual({ x: [1, 6, 8], y: [2, 7, 9], k: ['a', 'a', 'b'] });
  });
});

describe('which files and folders count', () => {
  test('a glob or a list keeps its columns unless it is told otherwise', async () => {
    const path = join(tableIn('run=7/t/year=2023/region=n', 'run=7/t/year=2024/region=s'), 'run=7/t');
    const namesIn = async (paths, partitionCols?) => {
      const { columns, warnings } = await load(readCsv, paths, { partitionCols });
      return [
        Object.keys(columns).join(),
        ...warnings.map((warning) => /give (.*), which.*partitionCols: true/.exec(warning)[1]),
      ];
    };
    const [glob, years] = [`${path}/*/*/*.csv`, [`${path}/year=2023`, `${path}/year=2024`]];
    expect(await namesIn(glob)).toEqual(['id', '"year", "region"']);
    expect(await namesIn(years.map((year, at) => `${year}/region=${'ns'[at]}/part.csv`))).toEqual([
      'id',
      '"year", "region"',
    ]);
    expect(await namesIn(years)).toEqual(['id,region', '"year"']);
    expect(await namesIn(years[0])).toEqual(['id,region']);
    for (const paths of [path, glob, years, years[0]]) {
      expect(await namesIn(paths, true)).toEqual(['id,year,region']);
      expect(await namesIn(paths, false)).toEqual(['id']);
    }
    await expect(readCsv(`${path}/year=*`, shared)).rejects.toThrow('end it with /**');
  });

  test('markers, checksums and unfinished files are passed over', async () => {
    const junk = [
      '_SUCCESS',
      '_metadata',
      '_committed_12',
      'k=1/.a.csv.crc',
      'k=1/a.csv.crc',
      '_temporary/0/k=1/a.csv',
    ];
    const path = folder({ 'k=1/a.csv': 'id\n1\n', ...Object.fromEntries(junk.map((name) => [name, 'id\n9\n'])) });
    for (const paths of [path, `${path}/**`, [`${path}/_SUCCESS`, `${path}/k=1`]]) {
      expect(await load(readCsv, paths, { partitionCols: true })).toMatchObject({
        columns: { id: [1], k: [1] },
        warnings: [],
      });
    }
    writeFileSync(`${path}/_mine.csv`, 'id\n2\n');
    expect((await load(readCsv, `${path}/*`)).columns).toEqual({ id: [2] });
    expect((await load(readCsv, `${path}/_temporary/**`)).columns).toEqual({ id: [9] });
  });

  test.each([
    [{ 'README.md': 'Notes' }, { id: [1], k: [1] }, undefined],
    [{ 'own.csv': 'id\n2\n' }, { id: [2] }, 'subfolders such as k=1 are skipped'],
    [{ 'old/k=2/a.csv': 'id\n2\n' }, { id: [1], k: [1] }, 'old/k=2/a.csv is skipped'],
    [{ 'k=2/j=3/a.csv': 'id\n2\n' }, { id: [1, 2], k: [1, 2], j: [null, 3] }, 'k=1/a.csv lacks "j"'],
    [{ 'k=2/a.csv': 'id,k\n2,other\n' }, { id: [1, 2], k: [1, 2] }, undefined],
    [{ '_delta_log/0.json': '{}' }, { id: [1], k: [1] }, 'is a Delta table'],
  ])('beside %j', async (others, columns, warning) => {
    const found = await load(readCsv, folder({ 'k=1/a.csv': 'id\n1\n', ...others }));
    expect([found.columns, found.warnings]).toEqual([columns, warning ? [expect.stringContaining(warning)] : []]);
  });

  test('a column cannot come from two folders', () =>
    expect(readCsv(tableIn('k=1/k=2'), shared)).rejects.toThrow('are named after "k"'));
});

describe('where', () => {
  const path = tableIn(
    'm=10/day=2024-10-01/r=n',
    'm=2/day=2024-02-01/r=s',
    'm=9/day=2024-09-01/r=__HIVE_DEFAULT_PARTITION__',
  );

  test.each([
    [{ m: 2 }, [1]],
    [{ m: '02' }, [1]],
    [{ m: { min: 2.5 } }, [0, 2]],
    [{ m: { min: 2n, max: 9 } }, [1, 2]],
    [{ day: { max: '2024-09-01' }, r: ['n', 's'] }, [1]],
    [{ day: new Date('2024-10-01') }, [0]],
    [{ r: null }, [2]],
    [{ r: [null, 'n'] }, [0, 2]],
    [{ r: { max: 'z' } }, [0, 1]],
  ])('%o', async (where, ids) => {
    const { columns, types } = await load(readCsv, path, { where });
    expect([columns.id, types.r]).toEqual([ids, 'Utf8']);
  });

  test('never opens the other files', async () => {
    const broken = folder({ 'k=2/a.parquet': 'cut' });
    await (await XShards.from([{ id: 1 }], shared)).writeParquet(`${broken}/k=1/a.parquet`);
    expect((await load(readParquet, broken, { where: { k: 1 } })).columns).toEqual({ id: [1], k: [1] });
    await expect(readParquet(broken, shared)).rejects.toThrow('is not a Parquet file');
    await expect(readParquet(broken, { ...shared, dtype: { id: 'string' } })).rejects.toThrow(
      'and "id" is not one of them',
    );
  });

  test.each([
    [path, { id: 1 }, 'give no column "id". They give "m", "day", "r". For other columns, filter'],
    [`${path}/**`, { m: 2 }, 'Pass `partitionCols: true`'],
    [path, { m: 3 }, 'matches no file. In the folders, "m" is 10, 2, 9.'],
    [path, { day: 2024 }, '"day" has the type date, and 2024 is not a value of that type'],
    [path, { m: undefined }, '"where.m"'],
    [path, { m: { above: 1 } }, 'where.m'],
    [path, 'm = 2', 'such as { year: 2024 }'],
  ])('is refused with the fix (%#)', (paths, where, message) =>
    expect(readCsv(paths, { ...shared, where })).rejects.toThrow(message),
  );
});

describe('partitionBy', () => {
  const rows = Array.from({ length: 40 }, (_, id) => ({
    id,
    year: 2023 + (id % 2),
    region: ['n/e', 's', null][id % 3],
  }));
  const sample = () => XShards.from(rows, { ...shared, partitions: 4 });
  const partitionBy = ['year', 'region'];

  test.each([
    ['writeParquet', readParquet],
    ['writeArrow', readArrow],
    ['writeCsv', readCsv],
  ])('%s is read back, from few files, in the order of each folder', async (write, reader) => {
    const path = folder();
    await (await sample())[write](path, { partitionBy });
    const files = filesBelow(path);
    expect(files[0]).toMatch(/^year=2023\/region=__HIVE_DEFAULT_PARTITION__\/part-00000\.\w+$/);
    expect(files.length).toBeLessThan(6 + 4);
    expect(Object.keys((await load(reader, join(path, files[0]))).columns)).toEqual(['id']);
    const keyOf = ({ year, region }) => `${year} ${region ?? '_'}`;
    const expected = rows.toSorted((a, b) => Buffer.compare(Buffer.from(keyOf(a)), Buffer.from(keyOf(b))));
    expect(await (await reader(path, shared)).head(50)).toEqual(expected);
  });

  test('a CSV file may begin with a row of nothing but nulls', async () => {
    const [path, columns] = [folder(), { n: [null, 1, 2, 3], k: ['a', 'a', 'a', 'a'] }];
    await (await XShards.from(columns, { ...shared, partitions: 1 })).writeCsv(path, { partitionBy: 'k' });
    expect((await load(readCsv, path)).columns).toEqual(columns);
  });

  test('floats and booleans are spelled briefly, and equal ones alike', async () => {
    const path = folder();
    const k = Float32Array.of(0.1, 0, Number.NaN, -0, 2, Number.NaN, 0);
    const shards = await XShards.from(
      { id: new Int32Array(7), k, on: Array(7).fill(true) },
      { ...shared, partitions: 1 },
    );
    await shards.writeArrow(path, { partitionBy: ['k', 'on'] });
    expect(filesBelow(path)).toEqual(['0.1', '0', '2', 'NaN'].map((text) => `k=${text}/on=true/part-00000.arrow`));
  });

  test('replaces an earlier export by the same columns, and nothing else', async () => {
    const [shards, path] = [await sample(), folder()];
    await shards.writeArrow(path, { partitionBy });
    for (const options of [{ partitioned: true }, { partitionBy: 'region' }, { partitionBy: 'year' }]) {
      await expect(shards.writeArrow(path, options)).rejects.toThrow('holds other files, such as year=2023');
    }
    await (await shards.filter(() => false)).writeArrow(path, { partitionBy });
    expect((await load(readArrow, path)).columns).toEqual({ id: [], year: [], region: [] });
    for (const name of ['year=2023/region=s/notes.txt', 'year=2023/.hidden', 'year=a file']) {
      await expect(shards.writeArrow(folder({ [name]: 'mine' }), { partitionBy })).rejects.toThrow(`such as ${name}.`);
    }
  });

  test.each([
    [{ id: [1], k: [''] }, "has the text ''"],
    [{ id: [1], k: ['__HIVE_DEFAULT_PARTITION__'] }, 'cannot tell from null'],
    [{ id: [1], k: ['é'.repeat(130)] }, "too long for a folder's name"],
    [{ id: [1], k: [[1, 2]] }, 'and "k" is FixedSizeList'],
    [{ k: [1] }, 'leaves none for the files'],
    [{ id: [1] }, 'there is no column "k"'],
    [{ id: new Int32Array(100_001), k: new Int32Array(100_001).map((_, at) => at) }, 'more than 100000 folders'],
  ])('refuses what no folder can be named after (%#)', async (data, message) => {
    const path = folder();
    const shards = await XShards.from(data, { ...shared, partitions: 2 });
    await expect(shards.writeParquet(`${path}/out`, { partitionBy: 'k' })).rejects.toThrow(message);
    expect(readdirSync(path)).toEqual([]);
  });
});

describe("a column with the fields of Spark's vectors", () => {
  const vectors = async (values: string) => {
    const path = join(folder(), 'v.parquet');
    const type = 'STRUCT(type TINYINT, size INT, indices INT[], "values" DOUBLE[])';
    await withDatabase({ self: { threads: 1, memoryBytes: 2 ** 30 } }, (database) =>
      database.run(`COPY (SELECT (a, b, c, d)::${type} AS v FROM (${values}) t(a, b, c, d)) TO '${path}'`),
    );
    return path;
  };

  test('is a list if their lengths differ', async () => {
    const path = await vectors('VALUES (1, NULL, NULL, [7]), (0, 3, [0, 2], [4, 5])');
    expect((await load(readParquet, path, { partitions: 3 })).columns.v).toEqual([[7], [4, 0, 5]]);
  });

  test.each([
    ['VALUES (0, 2, [2], [1])', 'some rows are not valid vectors'],
    ['VALUES (1, NULL, NULL, [1, NULL])', 'some rows are not valid vectors'],
    ['SELECT 0, 262144, [5], [1] FROM range(1000)', 'would take 3 GB as a tensor'],
  ])('stays a struct for %s', async (values, warning) => {
    const { types, warnings } = await load(readParquet, await vectors(values));
    expect([types.v, warnings]).toEqual([expect.stringMatching(/^Struct/), [expect.stringContaining(warning)]]);
  });
});
