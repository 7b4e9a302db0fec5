import { describe, expect, test, vi } from 'vitest';
import {
  Adadelta,
  Adagrad,
  Adam,
  Adamax,
  AdamW,
  Ftrl,
  LAMB,
  LARS,
  RMSprop,
  SGD,
} from '../../src/optim/optimizers/all.ts';
import { RowGradient } from '../../src/optim/row-gradient.ts';
import { stateSlots, Updater } from '../../src/optim/updater.ts';
import { arenas } from './arenas.ts';
import { largestGap, newState, rendezvous } from './problem.ts';

describe.each(arenas)('on %s', (_, newArena) => {
  /** An updater of one weight. */
  function holding(
    optimizer,
    shape,
    { segment = {}, length = shape[0] * (shape[1] ?? 1), start = 0, ...clipping } = {},
  ) {
    const arena = newArena((2 + stateSlots(optimizer.spec)) * length + RowGradient.floatsFor(length, shape));
    const values = arena.floats(length);
    const gradient = arena.floats(length);
    values.set(values.map((_, index) => Math.cos(start + index)));
    const state = newState(arena, optimizer, length);
    const segments = [
      { name: 'items', weight: 0, shape, values, state, gradients: [gradient], sliced: false, ...segment },
    ];
    const updater = new Updater({ spec: optimizer.spec, arena, segments, ...clipping });
    const apply = (iteration, options = {}) =>
      updater.apply({ iteration, rate: 0.01, measureNorm: false, sumAcross: rendezvous(1), ...options });
    return { updater, values, state, gradient, apply };
  }

  const TABLE = { segment: { table: true } };

  /** A rank's share of a step: ids that repeat, with rows 30 and up never used and step 5 empty. */
  function batchOf(step, rank, width, count = step === 5 ? 0 : 6) {
    const ids = Int32Array.from({ length: count }, (_, index) => (step * 7 + rank + (index % 4) ** 2) % 30);
    return { ids, rows: Float32Array.from({ length: count * width }, (_, index) => Math.sin(index + step + rank)) };
  }

  function addDensely(gradient, { ids, rows }, width) {
    for (const [index, value] of rows.entries())
      gradient[ids[Math.floor(index / width)] * width + (index % width)] += value;
  }

  describe('a table given as ids and rows', () => {
    test.each([
      ['SGD', new SGD(), {}],
      ['SGD with momentum', new SGD({ momentum: 0.9, nesterov: true }), {}],
      ['SGD with decay', new SGD({ weightDecay: 0.1 }), {}],
      ['SGD under a clamp that excludes zero', new SGD(), { clipValue: [0.1, 0.5], clipNorm: 1 }],
      ['Adam', new Adam(), {}],
      ['clipped Adam', new Adam(), { clipValue: [-0.5, 0.5], clipNorm: 1 }],
      ['AdamW', new AdamW(), {}],
      ['Adagrad', new Adagrad(), {}],
      ['Adadelta', new Adadelta(), {}],
      ['Adamax', new Adamax(), {}],
      ['RMSprop', new RMSprop({ momentum: 0.5, centered: true }), {}],
      ['Ftrl', new Ftrl({ l1: 0.1 }), {}],
      ['LARS', new LARS(), {}],
      ['LAMB', new LAMB(), {}],
    ])('ends with the same bits as a dense gradient under %s', async (_, optimizer, clipping) => {
      for (const width of [1, 21, 700]) {
        const dense = holding(optimizer, [50, width], clipping);
        const table = holding(optimizer, [50, width], { ...TABLE, ...clipping });
        for (let step = 0; step < 20; step++) {
          dense.gradient.fill(0);
          for (const batch of [batchOf(step, 0, width), batchOf(step, 1, width)]) {
            addDensely(dense.gradient, batch, width);
            table.updater.addRows(0, batch.ids, batch.rows);
          }
          const norm = await dense.apply(step, { measureNorm: true });
          expect(await table.apply(step, { measureNorm: true })).toBeCloseTo(norm, 10);
        }
        expect(dense.values.every(Number.isFinite)).toBe(true);
        expect(largestGap(table.values, dense.values)).toBe(0);
        for (const [slot, state] of dense.state.entries()) {
          expect(largestGap(table.state[slot], state)).toBe(0);
        }
      }
    });

    test.each([
      [3, 5000],
      [5000, 3],
    ])('takes rows of %d values, %d at once', async (width, count) => {
      const [dense, table] = [holding(new SGD(), [30, width]), holding(new SGD(), [30, width], TABLE)];
      const batch = batchOf(0, 0, width, count);
      addDensely(dense.gradient, batch, width);
      table.updater.addRows(0, batch.ids, batch.rows);
      await Promise.all([dense.apply(0), table.apply(0)]);
      expect(Buffer.from(table.values.slice().buffer).equals(Buffer.from(dense.values.slice().buffer))).toBe(true);
    });

    test('can be sliced by rows', async () => {
      const whole = holding(new LAMB(), [50, 4], TABLE);
      const slices = [
        [0, 11],
        [11, 0],
        [11, 39],
      ].map(([firstRow, rows]) =>
        holding(new LAMB(), [50, 4], {
          length: rows * 4,
          start: firstRow * 4,
          segment: { table: true, sliced: true, firstRow },
        }),
      );
      const sumAcross = rendezvous(3);
      for (let step = 0; step < 10; step++) {
        const { ids, rows } = batchOf(step, 0, 4);
        for (const { updater } of [whole, ...slices]) updater.addRows(0, ids, rows);
        await Promise.all([whole, ...slices].map(({ apply }) => apply(step, { sumAcross })));
      }
      expect(
        largestGap(
          slices.flatMap(({ values }) => [...values]),
          whole.values,
        ),
      ).toBeLessThan(1e-6);
    });

    test('with lazy, leaves unused rows and their state alone', async () => {
      const [lazy, full] = [true, false].map((lazy) => holding(new Adam({ lazy }), [3, 2], TABLE));
      const step = async (iteration, ids) => {
        for (const { updater, apply } of [lazy, full]) {
          updater.addRows(0, Int32Array.from(ids), new Float32Array(4).fill(1));
          await apply(iteration);
        }
      };
      const firstRow = ({ values, state }) => [values, ...state].map((array) => array.slice(0, 2));
      await step(0, [0, 1]);
      const before = firstRow(lazy);
      await step(1, [1, 2]);
      expect(firstRow(lazy)).toEqual(before);
      expect(firstRow(full)[0]).not.toEqual(before[0]);
      expect(lazy.values.slice(2)).toEqual(full.values.slice(2));
    });

    test('refuses an id outside it', () => {
      const { updater } = holding(new SGD(), [3, 2], TABLE);
      expect(() => updater.addRows(0, Int32Array.of(3), new Float32Array(2))).toThrow(/Id 3 .* "items".* 0 to 2/);
    });
  });

  test('the norm counts a weight that every executor holds once, and a sliced one across them', async () => {
    const sumAcross = vi.fn(rendezvous(2));
    const norms = [3, 4].map((own) => {
      const arena = newArena(64);
      const segments = [own, 20].map((value, weight) => ({
        name: `w${weight}`,
        weight,
        shape: [2 - weight],
        values: arena.floats(1),
        state: [],
        gradients: [arena.floats(1).fill(value)],
        sliced: weight === 0,
      }));
      const updater = new Updater({ spec: new SGD().spec, arena, segments, clipValue: [-12, 12] });
      return updater.apply({ iteration: 0, rate: 1, measureNorm: true, sumAcross });
    });
    expect(await Promise.all(norms)).toEqual([13, 13]);
    expect(sumAcross).toHaveBeenCalledTimes(2);
  });

  test('nothing is exchanged unless a sliced weight needs a norm', async () => {
    const sumAcross = vi.fn();
    expect(await holding(new Adam(), [5], { segment: { sliced: true } }).apply(0, { sumAcross })).toBeUndefined();
    await holding(new LAMB(), [5], { clipNorm: 1 }).apply(0, { sumAcross });
    expect(sumAcross).not.toHaveBeenCalled();
  });

  test('a gradient whose square overflows float32 is still clipped, and a NaN is not clamped away', async () => {
    const huge = holding(new SGD(), [4], { clipNorm: 2 });
    huge.values.fill(0);
    huge.gradient.fill(1e30);
    await huge.apply(0);
    expect(huge.values[0]).toBeCloseTo(-0.01, 8);

    const broken = holding(new SGD(), [1], { clipValue: [-1, 1] });
    broken.gradient.fill(NaN);
    await broken.apply(0);
    expect(broken.values[0]).toBeNaN();
  });

  test('state copied into a new updater continues with the same bits', async () => {
    const [first, second] = [0, 1].map(() => holding(new Adam(), [50, 21], TABLE));
    for (let step = 0; step < 20; step++) {
      if (step === 10) {
        second.values.set(first.values);
        for (const [slot, state] of first.state.entries()) second.state[slot].set(state);
      }
      for (const { updater, apply } of step < 10 ? [first] : [first, second]) {
        const { ids, rows } = batchOf(step, 0, 21);
        updater.addRows(0, ids, rows);
        await apply(step);
      }
    }
    expect(second.values).toEqual(first.values);
  });

  test.each([
    ['a dense weight', new Adam({ beta2: 0.8 }), {}],
    ['a table', new SGD({ momentum: 0.9 }), TABLE],
    ['a lazy table', new Adam({ beta2: 0.8, lazy: true }), TABLE],
  ])('the decaying state of %s reaches zero without being subnormal', async (_, optimizer, options) => {
    const { updater, state, apply } = holding(optimizer, [2, 1], options);
    for (const slot of state) slot[0] = 1e-20;
    for (let step = 0; step < 500; step++) {
      if (optimizer.spec.lazy) updater.addRows(0, Int32Array.of(0), Float32Array.of(0));
      await apply(step);
      expect(state.filter(([value]) => value !== 0 && value < 2 ** -126)).toEqual([]);
    }
    expect(state.map(([value]) => value)).toEqual(Array(stateSlots(optimizer.spec)).fill(0));
  });

  test.each([Adadelta, Adagrad, Adam, Adamax, AdamW, Ftrl, LAMB, LARS, RMSprop, SGD])(
    '%o stays put at a rate of zero, is finite with a zero gradient, and moves zero weights',
    async (Optimizer) => {
      const { values, gradient, apply } = holding(new Optimizer(), [5]);
      const initial = values.slice();
      await apply(0, { rate: 0 });
      expect(values).toEqual(initial);
      values.fill(0);
      await apply(1);
      expect([...values].map(Math.abs)).toEqual([0, 0, 0, 0, 0]);
      gradient.fill(1);
      await apply(2);
      expect(values.every((value) => value < 0 && value > -1)).toBe(true);
    },
  );
});
