import fc from 'fast-check';
import { expect, test } from 'vitest';
import { cutSlices } from '../../src/training/aggregation/slices.ts';
import { Interleaving, shuffledOrder } from '../../src/training/schedule.ts';

const sum = (values) => values.reduce((total, value) => total + value, 0);

test('each place in an epoch takes one more row of one partition, in proportion to the sizes', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(40), { minLength: 1, maxLength: 12 }), (sizes) => {
      const interleaving = new Interleaving(sizes);
      let before = sizes.map(() => 0);
      for (let place = 1; place <= sum(sizes); place++) {
        const counts = [...interleaving.countsBefore(place)];
        const grown = counts.map((count, partition) => count - before[partition]).filter((gain) => gain !== 0);
        const unfairness = counts.map((count, partition) => Math.abs(count - (place * sizes[partition]) / sum(sizes)));
        expect(grown).toEqual([1]);
        expect(Math.max(...unfairness)).toBeLessThanOrEqual(2);
        before = counts;
      }
      expect(before).toEqual(sizes);
    }),
    { seed: 1, numRuns: 60 },
  );
});

test('counts stay exact with more rows than a double can multiply', () => {
  const sizes = [3e9 + 1, 7, 5e9 + 3];
  const interleaving = new Interleaving(sizes);
  for (let place = 6e9; place < 6e9 + 200; place++) {
    const [before, after] = [interleaving.countsBefore(place), interleaving.countsBefore(place + 1)];
    expect(sum(after)).toBe(place + 1);
    expect(after.every((count, partition) => count >= before[partition])).toBe(true);
  }
  expect([...interleaving.countsBefore(sum(sizes))]).toEqual(sizes);
});

test('a shuffle is a permutation that differs by seed, epoch and partition', () => {
  const keys = [
    [1, 0, 0],
    [2, 0, 0],
    [1, 1, 0],
    [1, 0, 1],
    [2 ** 32 + 1, 0, 0],
  ];
  const orders = keys.map((key) => [...shuffledOrder(50, ...key)]);
  for (const order of orders) expect(order.toSorted((a, b) => a - b)).toEqual([...Array(50).keys()]);
  expect(new Set(orders.map(String)).size).toBe(keys.length);
});

test('every order of four rows is equally likely', () => {
  const counts = new Map();
  for (let epoch = 0; epoch < 24_000; epoch++) {
    const order = String(shuffledOrder(4, 1, epoch, 0));
    counts.set(order, (counts.get(order) ?? 0) + 1);
  }
  const chiSquared = sum([...counts.values()].map((count) => (count - 1000) ** 2 / 1000));
  expect(counts.size).toBe(24);
  // The 99.9th percentile at 23 degrees of freedom.
  expect(chiSquared).toBeLessThan(49.7);
});

test('slices cover each dense value once, and differ by at most one value', () => {
  const weightSizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1, maxLength: 8 });
  fc.assert(
    fc.property(weightSizes, fc.integer({ min: 1, max: 7 }), (sizes, executors) => {
      const weights = sizes.map((size, index) => ({ role: 'dense', size, offset: sum(sizes.slice(0, index)) }));
      const { pieces } = cutSlices({ weights }, executors, true);
      const owners = new Array(sum(sizes)).fill(0);
      for (const { start, end } of pieces.flat()) for (let place = start; place < end; place++) owners[place]++;
      expect(new Set(owners)).toEqual(new Set([1]));
      const lengths = pieces.map((ofRank) => sum(ofRank.map(({ start, end }) => end - start)));
      expect(Math.max(...lengths) - Math.min(...lengths)).toBeLessThanOrEqual(1);
    }),
    { seed: 1 },
  );
});

test('no range takes more rows from some partitions than their bound, which is near their share', () => {
  const sizes = fc.array(fc.nat(60), { minLength: 1, maxLength: 13 });
  const property = fc.property(
    sizes,
    fc.integer({ min: 1, max: 90 }),
    fc.integer({ min: 1, max: 4 }),
    (sizes, length, stride) => {
      const interleaving = new Interleaving(sizes);
      const held = [...sizes.keys()].filter((partition) => partition % stride === 0);
      const before = (place) =>
        held.reduce((total, partition) => total + interleaving.countsBefore(place)[partition], 0);
      const bound = interleaving.maxRowsFrom(held, length);
      for (let from = 0; from < interleaving.rows; from++) {
        expect(before(Math.min(from + length, interleaving.rows)) - before(from)).toBeLessThanOrEqual(bound);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
  expect(new Interleaving([5000, 5000, 5000, 5000]).maxRowsFrom([0, 2], 256)).toBe(131);
});
