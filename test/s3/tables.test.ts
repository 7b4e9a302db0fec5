/** Readers and writers give on S3 what they give on a disk. */
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { Cluster, readArrow, readCsv, readImages, readJson, readParquet, readTfRecord, XShards } from 'shardfit';
import sharp from 'sharp';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { contentOf, useFiles } from '../shards/readers/files.ts';
import { integers, tfrecords } from '../shards/readers/tfrecords.ts';
import { flaky } from './proxy.ts';
import { errorOf, runSql, useBucket } from './support.ts';

const { proxy, root, put, get, keysIn, prefix, uploaded } = await useBucket();
const { shared, folder, load } = useFiles();

const rows = Array.from({ length: 300 }, (_, id) => ({ id, x: id / 7, text: id % 9 ? `row "${id}",\né` : null }));
const sample = () => XShards.from(rows, { ...shared, partitions: 3 });

describe.each([
  ['csv', 'writeCsv', readCsv],
  ['parquet', 'writeParquet', readParquet],
  ['arrow', 'writeArrow', readArrow],
])('%s', (ending, write, reader) => {
  test('is written and read as a file, a prefix, a glob and a list, over a flaky network', async () => {
    const [shards, local, remote] = [await sample(), folder(), await prefix()];
    proxy.fault = flaky(5);
    for (const place of [local, remote]) {
      await shards[write](`${place}/one.${ending}`);
      await shards[write](`${place}/many.${ending}`, { partitioned: true });
    }
    expect((await get(`${remote}/one.${ending}`)).equals(readFileSync(`${local}/one.${ending}`))).toBe(true);
    const parts = await keysIn(`${remote}/many.${ending}`);
    expect(parts).toEqual([0, 1, 2].map((part) => `part-0000${part}.${ending}`));

    const expected = await load(reader, `${local}/one.${ending}`);
    expect(expected.columns.text).toEqual(rows.map(({ text }) => text));
    const many = `${remote}/many.${ending}`;
    for (const paths of [
      new URL(`${remote}/one.${ending}`),
      many,
      `${remote}/m*/part-*`,
      parts.map((part) => `${many}/${part}`),
    ])
      expect(await load(reader, paths, { partitions: 5 })).toEqual(expected);
    expect(Math.min(...Object.values(proxy.fault.counts))).toBeGreaterThan(0);
  });
});

test('JSON, TFRecords and images read as they do from a disk', async () => {
  const lines = rows.map((row) => JSON.stringify(row)).join('\n');
  const image = (background) =>
    sharp({ create: { width: 2, height: 2, channels: 3, background } })
      .png()
      .toBuffer();
  const local = folder({
    'json/a.jsonl': lines,
    'json/b.jsonl.gz': gzipSync(lines),
    'json/_SUCCESS': '',
    'records/a.tfrecord': tfrecords({ id: integers(1, 2) }, { id: integers(3, 4) }),
    'images/cat/1.png': await image('red'),
    'images/dog/young/2.png': await image('blue'),
  });
  const remote = await uploaded(local);
  for (const [reader, name, options] of [
    [readJson, 'json/', { partitions: 3 }],
    [readTfRecord, 'records'],
    [readImages, 'images', { columns: ['label', 'image'] }],
  ])
    expect(await load(reader, `${remote}/${name}`, options)).toEqual(await load(reader, join(local, name), options));
  const { columns } = await load(readImages, `${remote}/images/`);
  expect([columns.label, columns.path[0]]).toEqual([['cat', 'dog'], `${remote}/images/cat/1.png`]);
});

test("Spark's partitioned folders are read, and written again, as on a disk", async () => {
  const local = fileURLToPath(new URL('../fixtures/spark-folders/vectors.parquet', import.meta.url));
  const [theirs, ours, expected] = [await uploaded(local), await prefix(), await load(readParquet, local)];
  proxy.fault = flaky(7);
  const shards = await readParquet(theirs, shared);
  expect(await contentOf(shards)).toEqual({ types: expected.types, columns: expected.columns });
  await shards.writeArrow(ours, { partitionBy: ['year', '_region'] });
  await shards.writeParquet(ours, { partitionBy: ['year', '_region'] });
  expect(await load(readParquet, ours)).toEqual(expected);
  expect(await load(readParquet, `${theirs}/**`, { partitionCols: true })).toEqual(expected);

  proxy.seen.length = 0;
  expect((await load(readParquet, ours, { where: { year: 2024 }, columns: ['_region'] })).columns).toEqual({
    _region: ['n', 'n'],
  });
  const touched = proxy.seen.flatMap(({ path }) => /year=\w+/.exec(path) ?? []);
  expect(new Set(touched)).toEqual(new Set(['year=2024']));
  await expect(shards.writeParquet(theirs, { partitionBy: ['year', '_region'] })).rejects.toThrow('holds other files');
});

test('local and remote files are read together', async () => {
  const paths = [`${folder({ 'a.csv': 'n\n1\n' })}/a.csv`, `${await prefix({ 'b.csv': 'n\n2\n' })}/b.csv`];
  expect((await load(readCsv, paths, { partitions: 1 })).columns).toEqual({ n: [1, 2] });
});

test('of a Parquet file, only the wanted columns are downloaded, once', async () => {
  const path = join(folder(), 'wide.parquet');
  await runSql(`
    COPY (SELECT md5(i::TEXT) AS a, {p: hash(i)::DOUBLE, q: [md5(i || 'q')]} AS nested, i::INT AS id, md5(i || 'z') AS z FROM range(6144) t(i))
    TO '${path}' (ROW_GROUP_SIZE 2048)`);
  const bytes = readFileSync(path);
  const remote = `${await prefix({ 'wide.parquet': bytes })}/wide.parquet`;
  for (const [columns, share] of [
    [undefined, 1.02],
    [['id'], 0.06],
    [['z', 'nested'], 0.75],
  ]) {
    proxy.seen.length = 0;
    const [found, expected] = await Promise.all(
      [remote, path].map(async (place) => (await readParquet(place, { ...shared, columns, partitions: 3 })).collect()),
    );
    expect(found.schema.names).toEqual(expected.schema.names);
    expect(found.toString() === expected.toString()).toBe(true);
    expect(proxy.seen.reduce((sum, seen) => sum + seen.bytes, 0)).toBeLessThan(share * bytes.length);
  }
});

test('a Parquet file that has none of the wanted columns gives nulls', async () => {
  const local = folder();
  await runSql(
    `COPY (SELECT 1 AS a) TO '${local}/1.parquet'; COPY (SELECT i AS b FROM range(2) t(i)) TO '${local}/2.parquet'`,
  );
  expect((await load(readParquet, await uploaded(local), { columns: ['a'] })).columns).toEqual({ a: [1, null, null] });
});

test('executors download the rows themselves, with credentials of their own', async () => {
  const path = `${await prefix()}/rows.parquet`;
  await (await sample()).writeParquet(path);
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', undefined);
  const cluster = await Cluster.local({ executors: 1 });
  onTestFinished(() => cluster.stop());
  vi.unstubAllEnvs();
  const { message } = await errorOf(readParquet(path, { cluster }));
  expect(message).toMatch(/rows\.parquet could not be read .*each executor need their own.*on executor 0/s);
});

describe('an object that is replaced', () => {
  const changed = (path) => `${path} has been changed or removed since it was opened`;

  test.each([
    ['writeCsv', readCsv],
    ['writeParquet', readParquet],
    ['writeArrow', readArrow],
  ])('at any request of a read, after %s, is refused by name', async (write, reader) => {
    const path = `${await prefix()}/data`;
    await (await XShards.from(rows.slice(0, 20), { ...shared, partitions: 1 }))[write](path);
    const original = await get(path);
    const isDownload = ({ headers }) => headers.range !== undefined;
    proxy.seen.length = 0;
    await reader(path, { ...shared, partitions: 1 });
    const downloads = proxy.seen.filter(isDownload).length;
    expect(downloads).toBeGreaterThan(1);
    for (let spared = 0; spared < downloads; spared++) {
      await put(path, original);
      let count = 0;
      proxy.fault = async (seen) => {
        if (isDownload(seen) && count++ === spared) await put(path, randomBytes(original.length));
      };
      const { message } = await errorOf(reader(path, { ...shared, partitions: 1 }));
      expect(message).toContain(changed(path));
      expect(message).not.toMatch(/not a whole|cannot be read as/);
    }
  });

  test('is not used to rebuild a lost partition, as an unchanged one is', async () => {
    const cluster = await Cluster.local({ executors: 1 });
    onTestFinished(() => cluster.stop());
    const remote = await prefix({ 'kept.csv': 'n\n1\n2\n', 'replaced.csv': 'n\n1\n2\n' });
    const [kept, replaced] = await Promise.all(
      ['kept', 'replaced'].map((name) => readCsv(`${remote}/${name}.csv`, { cluster })),
    );
    await put(`${remote}/replaced.csv`, 'n\n3\n4\n');
    process.kill(cluster.executors[0].pid, 'SIGKILL');
    expect((await contentOf(kept)).columns).toEqual({ n: [1, 2] });
    await expect(replaced.collect()).rejects.toThrow(changed(`${remote}/replaced.csv`));
  });
});

test('what is not there, or not readable, is told as on a disk', async () => {
  const remote = await prefix({
    'rows.csv': 'a,b\n1,2\n3\n4,5,6\n',
    'sub/deep/x.csv': 'a\n1\n',
    'cut.parquet': 'PAR1',
    'empty.csv': '',
  });
  for (const [reader, path, message] of [
    [readCsv, `${remote}/row.csv`, `there is no file or folder ${remote}/row.csv. Did you mean ${remote}/rows.csv?`],
    [readCsv, `${remote}/*.tsv`, `no file matches ${remote}/*.tsv.`],
    [readCsv, `${remote}/sub`, `pass a glob such as ${remote}/sub/**/*`],
    [readCsv, `${remote}/empty.csv`, `${remote}/empty.csv is empty`],
    [readCsv, `${remote}/rows.csv`, new RegExp(`${remote}/rows.csv.* line [34]`)],
    [readParquet, `${remote}/cut.parquet`, `${remote}/cut.parquet is not a Parquet file`],
    [readParquet, 's3://no-such-bucket/*.parquet', 'there is no bucket "no-such-bucket"'],
  ])
    await expect(reader(path, shared)).rejects.toThrow(message);
});

test("a writer replaces an earlier export, but never other people's objects", async () => {
  const [shards, remote] = [await sample(), await prefix({ 'theirs/notes.txt': 'mine' })];
  await shards.writeCsv(`${remote}/ours`, { partitioned: true });
  await (await shards.repartition(1)).writeParquet(`${remote}/ours/`, { partitioned: true });
  for (const target of [`${remote}/theirs`, remote, root])
    await expect(shards.writeCsv(target, { partitioned: true })).rejects.toThrow('holds other files');
  await expect(shards.writeCsv(`${remote}/theirs`)).rejects.toThrow('is a folder');
  // A check that could not be made must not count as passed.
  vi.stubEnv('AWS_MAX_ATTEMPTS', '1');
  proxy.fault = ({ method }) => (method === 'HEAD' && proxy.seen.at(-1).path.endsWith('theirs') ? 'busy' : undefined);
  await expect(shards.writeCsv(`${remote}/theirs`, { partitioned: true })).rejects.toThrow('status 503');
  expect(await keysIn(remote)).toEqual(['ours/part-00000.parquet', 'theirs/notes.txt']);
});
