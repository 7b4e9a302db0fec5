import { DuckDBInstance } from '@duckdb/node-api';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countsOf, distinctOf, mergeCounts, sampleCounts } from '../../../shards/features/statistics/counts.ts';
import { deviationOf, meanOf, mergeMoments, momentsOf } from '../../../shards/features/statistics/moments.ts';

test('moments are the same to the last bit however the values are split and ordered', () => {
  fc.assert(
    fc.property(fc.array(fc.double(), { maxLength: 30 }), fc.nat(30), (values, cut) => {
      const merged = mergeMoments(momentsOf(values.slice(cut).reverse()), momentsOf(values.slice(0, cut)));
      expect(merged).toEqual(momentsOf(values));
    }),
    { seed: 1 },
  );
});

test('the mean and deviation agree with DuckDB', async () => {
  const connection = await (await DuckDBInstance.create()).connect();
  const source = '(SELECT sin(i) * pow(10, i % 7 - 3) + 2 AS x FROM range(70000) AS t(i))';
  const [values] = (await connection.runAndReadAll(`FROM ${source}`)).getColumns();
  const [[mean, deviation]] = (
    await connection.runAndReadAll(`SELECT favg(x), stddev_samp(x) FROM ${source}`)
  ).getRows();
  connection.closeSync();
  expect(meanOf(momentsOf(values))).toBeCloseTo(mean, 12);
  expect(deviationOf(momentsOf(values))).toBeCloseTo(deviation, 9);
});

test.each([
  ['a small spread far from zero', [1e15 + 1, 1e15 + 2, 1e15 + 3], 1e15 + 2, 1],
  ['a constant that floats cannot add up', [0.1, 0.1, 0.1], 0.1, 0],
  ['values whose squares overflow', [-(2 ** 600), 0, 2 ** 600], 0, 2 ** 600],
])('moments are exact for %s', (_, values, mean, deviation) => {
  expect([meanOf(momentsOf(values)), deviationOf(momentsOf(values))]).toEqual([mean, deviation]);
});

test('a sample of many distinct values is small, tells their number, and does not depend on the split', () => {
  const keys = Array.from({ length: 30_000 }, (_, i) => `key ${i}`);
  const sampleOf = (some) => sampleCounts(countsOf({ keys: some, codes: Int32Array.from(some.keys()) }));
  const whole = sampleOf(keys);
  const parts = [keys.slice(0, 100), keys.slice(100, 9000), keys.slice(9000)].map(sampleOf);
  const merged = sampleCounts(mergeCounts(parts, 'key'));
  expect([merged.hashesBelow, [...merged.byKey]]).toEqual([whole.hashesBelow, [...whole.byKey]]);
  expect(whole.byKey.size).toBeLessThan(5000);
  expect(distinctOf(whole) / keys.length).toBeCloseTo(1, 1);
});
