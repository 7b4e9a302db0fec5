/** A temporary-file cleaner deletes the scratch folders while they are in use. */
import { mkdtempSync, readdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../shards/core/scratch.ts';
import { withDatabase } from '../../shards/duckdb/database.ts';
import { Estimator, readCsv, XShards } from '../../src/index.ts';
import { classifier, LOSS, makeRows, QUIET, weightsOf } from '../estimator/support.ts';
import { columnOf, range, useCluster } from './harness.ts';

const on = useCluster({ memory: 4096, maxFailures: 0 });
const ROWS = 8000;
const numbers = () =>
  XShards.generate((partition) => ({ id: new Float64Array(1000).map((_, row) => partition * 1000 + row) }), on);

function folders() {
  const pids = [process.pid, ...on.cluster.executors.map(({ pid }) => pid)];
  const names = readdirSync(tmpdir()).filter((name) =>
    new RegExp(`^shardfit-scratch-.*-(${pids.join('|')})-\\w{6}$`).test(name),
  );
  return names.map((name) => join(tmpdir(), name));
}

function clean() {
  expect(folders().length).toBeGreaterThanOrEqual(2);
  for (const folder of folders()) rmSync(folder, { recursive: true });
}

test('old data is rebuilt, for several readers at once, and new data spills again', async () => {
  const sorted = await (await numbers()).sortValues('id', { ascending: false });
  clean();
  const [direct, moved] = await Promise.all([columnOf(sorted, 'id'), sorted.repartition(3)]);
  expect(direct).toEqual(range(ROWS).reverse());
  clean();
  expect(await columnOf(await numbers(), 'id')).toEqual(range(ROWS));
  expect(await columnOf(moved, 'id')).toEqual(direct);
});

test('a file that was cut short is rebuilt too', async () => {
  const shards = await numbers();
  for (const folder of folders()) {
    for (const name of readdirSync(folder)) if (name.endsWith('.arrows')) truncateSync(join(folder, name), 100);
  }
  expect(await columnOf(shards, 'id')).toEqual(range(ROWS));
});

test("a stream and a gzip file outlive the driver's copies of them", async () => {
  const folder = mkdtempSync(join(tmpdir(), 'shardfit-cleaned-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const path = join(folder, 'ids.csv.gz');
  writeFileSync(path, gzipSync(`id\n${range(ROWS).join('\n')}\n`));
  const rows = range(ROWS).map((id) => ({ id }));
  const sources = [await XShards.from(rows.values(), on), await readCsv(path, { ...on, partitions: 8 })];
  for (const shards of [...sources, ...sources]) {
    clean();
    expect(await columnOf(shards, 'id')).toEqual(range(ROWS));
  }
});

test('a fit ends with the undisturbed bits', async () => {
  const data = await XShards.from(makeRows(2000), on);
  const fitted = async (onEpochEnd) => {
    const model = classifier();
    const options = { ...QUIET, epochs: 3, batchSize: 500, validationData: data, callbacks: { onEpochEnd } };
    await Estimator.fromModel({ model, loss: LOSS, seed: 1 }).fit(data, options);
    return weightsOf(model);
  };
  expect(await fitted(clean)).toEqual(await fitted(() => {}));
});

test("a user's loop, which cannot be run again, finds its partitions", async () => {
  const shards = await numbers();
  clean();
  const counts = await on.cluster.run(
    ({ partitions }) => [...partitions].reduce((sum, { numRows }) => sum + numRows, 0),
    {
      data: shards,
    },
  );
  expect(counts).toEqual([ROWS / 2, ROWS / 2]);
});

test('a cleaner that takes every file at once ends in an error that names the way out', async () => {
  const sweeping = await XShards.generate(
    async () => {
      const [{ readdirSync, rmSync }, { tmpdir }] = [await import('node:fs'), await import('node:os')];
      const own = readdirSync(tmpdir()).filter((name) => new RegExp(`^shardfit-scratch-.*-${process.pid}-`).test(name));
      for (const name of own) rmSync(`${tmpdir()}/${name}`, { recursive: true });
      return { id: new Float64Array(1000) };
    },
    { ...on, partitions: 8 },
  );
  await expect(sweeping.repartition(1)).rejects.toThrow(/was removed while it was in use. Point TMPDIR/);
});

test('DuckDB gets a new folder to spill to', async () => {
  const folderOfDuckDb = () =>
    withDatabase({ self: { threads: 1, memoryBytes: 0 } }, async (database) => {
      const [{ folder }] = await database.rows("SELECT current_setting('temp_directory') AS folder");
      return folder;
    });
  const first = await folderOfDuckDb();
  expect(await folderOfDuckDb()).toBe(first);
  rmSync(scratchFolder(), { recursive: true });
  expect(readdirSync(await folderOfDuckDb())).toEqual([]);
});
