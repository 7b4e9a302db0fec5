/** Checks that work scales with the size of the job, by counting operations rather than timing them. */
import { Schema } from 'apache-arrow';
import { expect, test, vi } from 'vitest';
import { decodeTable, encodeTable } from '../../shards/arrow/ipc.ts';
import { tableOf } from '../../shards/arrow/table.ts';
import { numberData } from '../../shards/arrow/tensor.ts';
import type { Lineage } from '../../shards/core/lineage.ts';
import { inSteps } from '../../shards/core/temporaries.ts';
import { shuffleByHash } from '../../shards/operations/relational/shuffle.ts';
import { XShards } from '../../src/index.ts';
import { range, rowsOf, useCluster } from './harness.ts';

const on = useCluster({ maxFailures: 10 });
const ROWS = 500;
const keyOf = (id: number) => (id * 7919) % 5003;

/** With the default width a partition has 200 kB, so 100 of them take two rounds of cuts. */
const table = (partitions: number, width = 100) =>
  XShards.generate(
    (partition) => {
      const id = new Int32Array(ROWS).map((_, row) => partition * ROWS + row);
      return { id, key: id.map(keyOf), text: Array.from(id, (each) => String(each).padEnd(4 * width)) };
    },
    { ...on, partitions },
  );

const valuesOf = async (shards: XShards, name: string) => [...(await shards.collect()).getChild(name)];

/** How many inputs all the tasks of a shuffle read, each of which can be a message. */
async function piecesIn(source: Lineage): Promise<number> {
  const partitions = source.sizes.length;
  const build = vi.spyOn(source.constructor as typeof Lineage, 'build');
  const shuffled = await inSteps([source], (temporary) =>
    shuffleByHash(source, { keys: ['key'] }, partitions, temporary),
  );
  const recipes = [...build.mock.calls.map(([, recipe]) => recipe), { partitions, inputs: shuffled }];
  build.mockRestore();
  return recipes.flatMap(({ partitions, inputs }) => range(partitions).flatMap(inputs)).length;
}

test.each([
  ['tiny', 1],
  ['small', 100],
])('a shuffle of %s partitions makes a few pieces for each, not one for each pair', async (_, width) => {
  expect(await piecesIn((await table(200, width)).lineage)).toBeLessThan(8 * 200);
});

test('rows that are cut twice arrive in order, and again after a loss', async () => {
  const source = await table(100);
  const ids = range(100 * ROWS);
  const sorted = await source.sortValues('key');
  const expected = ids.toSorted((a, b) => keyOf(a) - keyOf(b));
  expect(await valuesOf(sorted, 'id')).toEqual(expected);
  expect(Math.max(...sorted.partitionSizes)).toBeLessThan(2 * ROWS);

  const homes = new Map();
  let seen = 0;
  for await (const batch of (await source.partitionBy('key')).batches()) {
    const own: number[] = [...batch.getChild('id')];
    expect(own).toEqual(own.toSorted((a, b) => a - b));
    expect(own.filter((id) => (homes.get(keyOf(id)) ?? batch) !== batch)).toEqual([]);
    for (const id of own) homes.set(keyOf(id), batch);
    seen += own.length;
  }
  expect(seen).toBe(ids.length);

  process.kill(on.cluster.executors[0].pid, 'SIGKILL');
  expect((await valuesOf(sorted, 'text')).map(Number)).toEqual(expected);
});

test("making or decoding a table does not go through Arrow's search of every name among all", () => {
  const assign = vi.spyOn(Schema.prototype, 'assign');
  const made = tableOf(range(50).map((at) => [`c${at}`, numberData(Float64Array.of(at))]));
  const decoded = decodeTable(encodeTable(made));
  expect(assign).not.toHaveBeenCalled();
  assign.mockRestore();
  expect([...decoded.get(0).toArray()]).toEqual(range(50));
  for (const { schema } of [made, decoded]) expect(Object.getPrototypeOf(schema)).toBe(Schema.prototype);
});

test.each(['mean', 'median'])(
  'the %ss of many columns, taken in several queries, stay with their groups',
  async (name) => {
    const columns = range(70);
    const rows = [2, null, 1, 2, null, 1].map((key, row) => ({
      key,
      ...Object.fromEntries(columns.map((at) => [`c${at}`, 100 * row + at])),
    }));
    const aggregates = Object.fromEntries(columns.map((at) => [`a${at}`, { [name]: `c${at}` }]));
    const groups = await (await XShards.from(rows, { ...on, partitions: 2 })).groupBy('key', aggregates as never);
    const group = (key, middle) => ({ key, ...Object.fromEntries(columns.map((at) => [`a${at}`, middle + at])) });
    expect(await rowsOf(groups)).toEqual([group(1, 350), group(2, 150), group(null, 250)]);
  },
);

test('a merge on many keys, which DuckDB plans without its optimizer, keeps its rows and their order', async () => {
  const rowOf = (value) => Object.fromEntries(range(40).map((at) => [`c${at}`, at === 39 ? value : at]));
  const left = await XShards.from(
    [3, null, 1, 2].map((value, id) => ({ id, ...rowOf(value) })),
    { ...on, partitions: 2 },
  );
  const right = await XShards.from(
    [1, 3, 1, 5, null].map((value, other) => ({ other, ...rowOf(value) })),
    on,
  );
  const merged = await left.merge(right, { how: 'outer' });
  expect(await valuesOf(merged, 'id')).toEqual([0, 1, 2, 2, 3, null, null]);
  expect(await valuesOf(merged, 'other')).toEqual([1, null, 0, 2, null, 3, 4]);
});
