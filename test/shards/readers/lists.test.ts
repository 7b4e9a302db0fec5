import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readArrow, readJson, readParquet, TabularEncoder } from '../../../src/index.ts';
import { contentOf, useFiles } from './files.ts';

const { shared, folder, file, load } = useFiles();
const fixture = (name) => fileURLToPath(new URL(`../../fixtures/files/${name}`, import.meta.url));
const jsonLines = (rows) => file(rows.map((row) => JSON.stringify(row)).join('\n'), 'data.jsonl');

describe('list views and run-end encoding', () => {
  const expected = JSON.parse(readFileSync(fixture('encoded.json'), 'utf8'));

  test.each([
    ['encoded.feather', 1],
    ['encoded.feather', 4],
    ['encoded.arrows', 2],
    ['encoded.arrows', 9],
  ])('%s in %d partitions has the values that pyarrow reads', async (name, partitions) => {
    const { columns, types } = await load(readArrow, fixture(name), { partitions });
    expect(columns).toEqual(expected);
    expect(types).toMatchObject({
      view: 'List<Int32>',
      large: 'List<Utf8>',
      words: 'Utf8',
      record: 'Struct<{word:Utf8}>',
      lists: 'List<Utf8>',
    });
  });

  test('runs that end too early are damage, not missing values', async () => {
    const bytes = readFileSync(fixture('encoded.arrows'));
    const ends = Buffer.from(Int16Array.of(3, 4).buffer);
    expect(bytes.includes(ends)).toBe(true);
    bytes.writeInt16LE(3, bytes.indexOf(ends) + 2);
    await expect(load(readArrow, file(bytes, 'cut.arrows'))).rejects.toThrow(/cut\.arrows .* runs end before its rows/);
  });
});

describe('lists of one length', () => {
  const columns = {
    point: [[1, 2, 3], null, null, [4, 5, 6], [7, 8, 9]],
    grid: [0, 1, 2, 3, 4].map((row) => [
      [row, 1],
      [2, 3],
    ]),
    ragged: [[1.5], [2], [3], [4], [5, 6]],
    tags: Array(5).fill(['a']),
  };
  const rows = columns.point.map((_, row) =>
    Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[row]])),
  );

  test.each([
    ['Parquet', readParquet, () => fixture('lists.parquet')],
    ['Arrow', readArrow, () => fixture('lists.feather')],
    ['JSON', readJson, () => jsonLines(rows)],
  ])('are tensors from %s at any partitioning, and can be written again', async (_, read, path) => {
    for (const partitions of [1, 3, 7]) {
      const data = await read(path(), { ...shared, partitions });
      const content = await contentOf(data);
      expect(content.columns).toEqual(columns);
      expect(Object.values(content.types).join(' ')).toMatch(
        /^FixedSizeList\[3\]<\w+> FixedSizeList\[2\]<FixedSizeList\[2\]<\w+>> List<Float64> List<Utf8>$/,
      );
      const copy = join(folder(), 'copy.parquet');
      await data.writeParquet(copy);
      expect((await load(readParquet, copy)).columns).toEqual(columns);
    }
  });

  test('are features, and a list of another length is then refused', async () => {
    const train = jsonLines([0, 1].map((y) => ({ v: [y, 2, 3], y })));
    const encoder = await TabularEncoder.fit(await readJson(train, shared), { labelCol: 'y' });
    expect(encoder.featureNames).toEqual(['v[0]', 'v[1]', 'v[2]']);
    const one = await load(readJson, jsonLines([{ v: [4, 5, 6] }]), { like: encoder });
    expect(one).toMatchObject({ columns: { v: [[4, 5, 6]] }, warnings: [] });
    const short = await readJson(jsonLines([{ v: [1, 2] }, { v: [3, 4] }]), shared);
    await expect(encoder.transform(short)).rejects.toThrow(/"v" has 2 rows whose length is not 3/);
  });

  test('are left out of the features if they have gaps, unless they are named', async () => {
    const rows = [
      { whole: [1, 2], row: null, value: [1, 2], y: 0 },
      { whole: [3, 4], row: [1, 2], value: [3, null], y: 1 },
    ];
    const data = await readJson(jsonLines(rows), { ...shared, partitions: 2 });
    const fit = (options) => TabularEncoder.fit(data, { labelCol: 'y', onWarning() {}, ...options });
    expect((await fit({})).ignoredCols).toEqual(['row', 'value'].map((column) => ({ column, reason: 'type' })));
    expect((await fit({ featureCols: ['row'] })).featureCount).toBe(2);
  });

  test('stay lists where null rows would take far more room than the file', async () => {
    const rows = [{ n: 0, v: Array(5000).fill(1) }, ...Array(4000).fill({ n: 1 })];
    const { schema } = await readJson(jsonLines(rows), shared);
    expect(String(schema.fields[1].type)).toMatch(/^List/);
  });

  test('keep every value, and are tensors exactly when their lengths agree', async () => {
    const list = fc.option(fc.array(fc.option(fc.integer({ min: -9, max: 9 })), { minLength: 1, maxLength: 2 }));
    const property = fc.asyncProperty(
      fc.array(list, { maxLength: 4 }),
      fc.integer({ min: 1, max: 4 }),
      async (others, partitions) => {
        const v = [...others, [1, 2]];
        const read = await load(readJson, jsonLines(v.map((v) => ({ v }))), { partitions });
        expect(read.columns).toEqual({ v });
        expect(read.types.v.startsWith('Fixed')).toBe(v.every((list) => list === null || list.length === 2));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 30 });
  });
});
