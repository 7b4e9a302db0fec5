/** Windows and splits by time, at 1 to 16 partitions, against plain loops. */
import * as tf from '@tensorflow/tfjs';
import { DateDay, makeData, makeVector, Table, TimestampNanosecond, vectorFromArray } from 'apache-arrow';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Adam, Estimator, XShards } from '../../src/index.ts';
import { columnOf, range, rowsOf, useCluster } from './harness.ts';

const on = useCluster({ maxFailures: 10 });
const RUNS = 16 * Number(process.env.PROPERTY_RUNS ?? 1);

const measure = fc.option(
  fc.integer({ min: -99, max: 99 }).map((tenths) => tenths / 10),
  { freq: 30 },
);
/** In any order, with gaps in time, missing values, and series of very different lengths. */
const readings = fc.uniqueArray(
  fc.record({ shop: fc.constantFrom('a', 'a', 'a', 'b', 'c', null), time: fc.nat(200), x: measure, y: measure }),
  { selector: ({ time }) => time, minLength: 12, maxLength: 70, size: 'max' },
);

function windowsByLoop(rows, { by, cols, labelCols = cols, length, horizon }) {
  const tensor = (steps, names) => {
    const values = steps.flatMap((row) => names.map((name) => row[name]));
    return values.includes(null) ? null : Float32Array.from(values);
  };
  return (by ? ['a', 'b', 'c', null] : [undefined]).flatMap((shop) => {
    const series = rows.filter((row) => !by || row.shop === shop).sort((a, b) => a.time - b.time);
    const found: object[] = [];
    for (let start = 0; start + length + horizon <= series.length; start++) {
      const past = series.slice(start, start + length);
      const future = series.slice(start + length, start + length + horizon);
      found.push({
        ...(by && { shop }),
        time: [...past, ...future].at(-1).time,
        past: tensor(past, cols),
        ...(horizon > 0 && { future: tensor(future, labelCols), futureStart: future[0].time }),
      });
    }
    return found;
  });
}

test('windows are those of a loop over each series, in order', async () => {
  const shapes = fc.record({
    by: fc.constantFrom('shop', 'shop', undefined),
    cols: fc.constantFrom(['x'], ['y', 'x'], ['x', 'time']),
    labelCols: fc.constantFrom(undefined, ['y']),
    length: fc.integer({ min: 1, max: 7 }),
    horizon: fc.nat(3),
  });
  let found = 0;
  for (const [run, [rows, shape]] of fc.sample(fc.tuple(readings, shapes), { seed: 15, numRuns: RUNS }).entries()) {
    const shards = await XShards.from(rows, { ...on, partitions: (run % 16) + 1 });
    const expected = windowsByLoop(rows, shape);
    expect(await rowsOf(await shards.windows({ ...shape, orderBy: 'time' }))).toStrictEqual(expected);
    found += expected.length;
  }
  expect(found).toBeGreaterThan(RUNS * 10);
});

test('windows take tensors and booleans, spread one series evenly, and come back after a loss', async () => {
  const rows = range(40).map((day) => ({ day: new Date(day * 864e5), pair: [day, -day], odd: day % 2 === 1 }));
  const shards = await XShards.from(rows.toReversed(), { ...on, partitions: 4 });
  const windows = await shards.windows({ orderBy: 'day', cols: ['pair', 'odd'], labelCols: 'odd', length: 2 });
  const expected = await rowsOf(windows);
  expect(windows.partitionSizes).toEqual([8, 8, 8, 8, 6]);
  const [past, future] = [Float32Array.of(1, -1, 1, 2, -2, 0), Float32Array.of(1)];
  expect(expected[1]).toEqual({ day: rows[3].day, past, future, futureStart: rows[3].day });
  for (const { pid } of on.cluster.executors) process.kill(pid, 'SIGKILL');
  expect(await rowsOf(windows)).toEqual(expected);
  expect(await (await shards.windows({ orderBy: 'day', cols: 'odd', length: 40 })).count()).toBe(0);
});

test('windows refuse rows without a place in time, and columns that are not numbers', async () => {
  const options = { orderBy: 'time', cols: 'time', length: 1, horizon: 0 };
  const shards = await XShards.from(
    { time: [1, 2, 2, 3], gappy: [1, null, 2, 3], shop: [...'abcd'] },
    { ...on, partitions: 2 },
  );
  await expect(shards.windows(options)).rejects.toThrow(/several rows have time = 2.*`by`/);
  await expect(shards.windows({ ...options, orderBy: 'gappy' })).rejects.toThrow("dropNulls('gappy')");
  await expect(shards.windows({ ...options, cols: 'shop' })).rejects.toThrow('"shop" is Utf8, but a tensor holds');
  await expect(shards.windows({ ...options, orderBy: 'shop' })).rejects.toThrow('Convert it to dates');
  await expect(shards.windows({ ...options, length: 2 ** 30 })).rejects.toThrow('limit of 64 MiB');
  await expect(shards.windows({ ...options, by: 'time' })).rejects.toThrow('both "by" and "orderBy"');
});

test('a split by weights cuts at the quantiles, keeps equal times together, and keeps the order', async () => {
  for (const [run, drawn] of fc.sample(readings, { seed: 4, numRuns: RUNS / 4 }).entries()) {
    const rows = drawn.map((row) => ({ ...row, time: row.time >> 1 }));
    const times = rows.map(({ time }) => time).sort((a, b) => a - b);
    const cuts = [-1, times[Math.round(rows.length / 2)], times[Math.round(rows.length * 0.75)], 999];
    const shards = await XShards.from(rows, { ...on, partitions: ((run * 5) % 16) + 1 });
    const parts = await shards.splitByTime('time', { weights: [2, 1, 1] });
    expect(await Promise.all(parts.map(rowsOf))).toEqual(
      range(3).map((part) => rows.filter(({ time }) => time >= cuts[part] && time < cuts[part + 1])),
    );
  }
});

test('a split at a time is exact for days and nanoseconds, and refuses what it cannot place', async () => {
  const data = BigInt64Array.from([-1n, 0n, 1n], (offset) => 1_700_000_000_000_000_000n + offset);
  const table = new Table({
    nanos: makeVector(makeData({ type: new TimestampNanosecond(), data })),
    day: vectorFromArray(
      range(3).map((day) => new Date(day * 864e5)),
      new DateDay(),
    ),
    same: vectorFromArray([1, 1, 1]),
    gappy: vectorFromArray([1, Number.NaN, 2]),
  });
  const shards = await XShards.from(table, on);
  const sizes = async (column, options) =>
    Promise.all((await shards.splitByTime(column, options)).map((part) => part.count()));
  expect(await sizes('nanos', { at: new Date(1_700_000_000_000) })).toEqual([1, 2]);
  expect(await sizes('nanos', { weights: [2, 1] })).toEqual([2, 1]);
  expect(await sizes('day', { at: [new Date(864e5), new Date(864e5 + 1)] })).toEqual([1, 1, 1]);
  await expect(sizes('day', { at: 5 })).rejects.toThrow('"at" must be a Date');
  await expect(sizes('same', { at: [2, 1] })).rejects.toThrow('later than the one before');
  await expect(sizes('same', { weights: [1, 1] })).rejects.toThrow('too few distinct times');
  await expect(sizes('gappy', { at: 2 })).rejects.toThrow("dropNulls('gappy')");
  await expect(sizes('day', {})).rejects.toThrow('either `at`');
});

test('no label of a later part is in an earlier one, and a model learns from the windows', async () => {
  const shards = await XShards.from({ time: range(400), wave: range(400).map((time) => Math.sin(time / 3)) }, on);
  const windows = await shards.windows({ orderBy: 'time', cols: ['wave'], length: 6, horizon: 3 });
  const [train, later] = await windows.splitByTime('time', { at: 300, startCol: 'futureStart' });
  expect((await columnOf(train, 'time')).at(-1)).toBe(299);
  expect((await columnOf(later, 'futureStart'))[0]).toBe(300);

  const layers = [tf.layers.flatten({ inputShape: [6, 1] }), tf.layers.dense({ units: 3, kernelInitializer: 'zeros' })];
  const optimizer = new Adam({ learningRate: 0.03 });
  const estimator = Estimator.fromModel({
    model: tf.sequential({ layers }),
    loss: 'meanSquaredError',
    optimizer,
    seed: 1,
  });
  await estimator.fit(train, {
    featureCols: ['past'],
    labelCols: ['future'],
    epochs: 20,
    batchSize: 32,
    verbose: false,
  });
  expect((await estimator.evaluate(later)).loss).toBeLessThan(0.01);
});
