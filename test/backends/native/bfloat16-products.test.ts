/** Each product and both its gradients in bfloat16, against plain loops over rounded operands. */
import { describe, expect, test } from 'vitest';
import { NativeStep, schedulePlan } from '../../../src/backends/native/step.ts';
import { Threads } from '../../../src/backends/native/system/threads.ts';
import { avx512 } from '../../../src/backends/native/x86/avx512.ts';
import { Builder } from '../../../src/plan/builder.ts';
import { ROWS, type Shape, type Value } from '../../../src/plan/plan.ts';
import { elementCount, shapeAt } from '../../../src/plan/shapes.ts';
import { emulatedAvx512 } from './emulator.ts';
import { guardedArray, guardedScratch } from './guards.ts';
import { seeded } from './harness.ts';
import { pairsOnAvx2, realBfloat16, toBfloat16 } from './pairs.ts';

interface Layer {
  /** Of the input x, the weights w and the output y. */
  readonly shapes: readonly [Shape, Shape, Shape];
  /** The gradient of x, that of w, and y, from x, w and the gradient of y. */
  build(builder: Builder, x: Value, w: Value, dy: Value): Value[];
  /** Visits the places in x, w and y of each term. */
  eachTerm(rows: number, visit: (x: number, w: number, y: number) => void): void;
}

function eachPlace(lengths: number[], visit: (...place: number[]) => void, ...outer: number[]): void {
  if (outer.length === lengths.length) visit(...outer);
  else for (let index = 0; index < lengths[outer.length]; index++) eachPlace(lengths, visit, ...outer, index);
}

const dense = (inputs: number, units: number, steps = 1): Layer => ({
  shapes: [
    [steps * ROWS, inputs],
    [inputs, units],
    [steps * ROWS, units],
  ],
  build: (builder, x, w, dy) => [builder.gemm(dy, w, false, true), builder.gemm(x, dy, true), builder.gemm(x, w)],
  eachTerm: (rows, visit) =>
    eachPlace([steps * rows, inputs, units], (row, input, unit) =>
      visit(row * inputs + input, input * units + unit, row * units + unit),
    ),
});

const batched = (height: number, depth: number, width: number): Layer => ({
  shapes: [
    [ROWS, 2, height, depth],
    [ROWS, 2, depth, width],
    [ROWS, 2, height, width],
  ],
  build(builder, x, w, dy) {
    const turned = (matrices: Value) => builder.transpose(matrices, [0, 1, 3, 2]);
    const times = (a: Value, b: Value, { shape }: Value) => builder.emit('MatMul', [a, b], shape, {});
    return [times(dy, turned(w), x), times(turned(x), dy, w), times(x, w, dy)];
  },
  eachTerm: (rows, visit) =>
    eachPlace([2 * rows, height, depth, width], (at, i, k, j) =>
      visit((at * height + i) * depth + k, (at * depth + k) * width + j, (at * height + i) * width + j),
    ),
});

function convolution([height, width, channels]: number[], size: number[], filters: number, options = {}): Layer {
  const { stride = 1, dilation = 1, margin = 0 } = options as Record<string, number>;
  const reach = size.map((taps) => (taps - 1) * dilation + 1);
  const area = [height, width].map((length, axis) => 1 + Math.floor((length + 2 * margin - reach[axis]) / stride));
  const window = {
    size,
    strides: [stride, stride],
    dilations: [dilation, dilation],
    before: [margin, margin],
    after: [height, width].map((length, axis) => (area[axis] - 1) * stride + reach[axis] - margin - length),
    groups: 1,
  };
  return {
    shapes: [
      [ROWS, height, width, channels],
      [...size, channels, filters],
      [ROWS, ...area, filters],
    ],
    build: (builder, x, w, dy) => [
      builder.emit('ConvolveInputGradient', [dy, w], x.shape, window),
      builder.emit('ConvolveFilterGradient', [x, dy], w.shape, window),
      builder.emit('Convolve', [x, w], dy.shape, window),
    ],
    eachTerm: (rows, visit) =>
      eachPlace([rows, ...area, ...size], (row, i, j, p, q) => {
        const [down, across] = [i * stride + p * dilation - margin, j * stride + q * dilation - margin];
        if (down < 0 || down >= height || across < 0 || across >= width) return;
        const [x, w, y] = [(row * height + down) * width + across, p * size[1] + q, (row * area[0] + i) * area[1] + j];
        eachPlace([channels, filters], (c, f) =>
          visit(x * channels + c, (w * channels + c) * filters + f, y * filters + f),
        );
      }),
  };
}

const ALL = [true, true, true];
/** With the row counts to run, the largest first, and which of the three results come from rounded operands. */
const CASES: [string, Layer, number[], boolean[]][] = [
  ['a dense layer of odd widths', dense(37, 83), [13, 1, 2, 8], ALL],
  ['a dense layer whose rows are padded', dense(256, 16), [4, 3], ALL],
  ['a dense layer over three steps', dense(17, 20, 3), [5, 4, 1], ALL],
  ['a sum over the rows in several pieces', dense(16, 17), [801, 258], ALL],
  ['a dense layer too narrow to gain', dense(40, 15), [5], [false, false, false]],
  ['a batched product', batched(17, 19, 21), [4, 1], ALL],
  ['a padded convolution', convolution([5, 4, 17], [3, 3], 19, { margin: 1 }), [5, 2, 1], ALL],
  ['a strided convolution', convolution([8, 9, 7], [2, 3], 17, { stride: 2 }), [4, 3], ALL],
  ['a strided, dilated one', convolution([8, 11, 16], [2, 3], 16, { stride: 2, dilation: 3 }), [3], ALL],
  ['a convolution that skips pixels', convolution([5, 5, 18], [1, 1], 33, { stride: 2 }), [3, 2], ALL],
  ['a convolution of one channel', convolution([8, 9, 1], [5, 5], 18), [7, 2], [false, true, true]],
];

function sourceOf({ shapes, build }: Layer, maxRows: number) {
  const operands = shapes.map((shape): Value => ({ dtype: 'float32', shape }));
  const builder = new Builder();
  const results = build(builder, ...(operands as [Value, Value, Value]));
  const arrays = () => shapes.map((shape) => guardedArray('float32', elementCount(shapeAt(shape, maxRows))));
  const bound = { input: arrays(), output: arrays(), rows: [guardedArray('int32', 1)] };
  const plan = {
    inputs: operands.map((value, index) => ({ kind: 'input' as const, index, value })),
    nodes: builder.nodes,
    results: results.map((value, index) => ({ kind: 'output' as const, index, value })),
  };
  const bind = ({ kind, index }) => ({ name: `${kind} ${index}`, array: bound[kind][index] });
  return { plan, draws: [], maxRows, bind, precision: 'bfloat16' as const, bound };
}

function reference({ eachTerm }: Layer, operands: number[][], rows: number, isRounded: boolean[]): number[][] {
  const rounded = operands.map((values) => values.map(toBfloat16));
  const [forX, forW, forY] = isRounded.map((rounds) => (rounds ? rounded : operands));
  const [dx, dw, y] = operands.map((values) => values.map(() => 0));
  eachTerm(rows, (inX, inW, inY) => {
    dx[inX] += forX[2][inY] * forX[1][inW];
    dw[inW] += forW[0][inX] * forW[2][inY];
    y[inY] += forY[0][inX] * forY[1][inW];
  });
  return [dx, dw, y];
}

describe.each([
  { name: 'in the emulator', processor: emulatedAvx512, count: 1 },
  { name: 'spelt out in AVX2 on three threads', processor: pairsOnAvx2, count: 3 },
  ...(realBfloat16 ? [1, 3].map((count) => ({ name: `for real on ${count}`, processor: realBfloat16, count })) : []),
])('$name, between guard pages', ({ processor, count }) => {
  test.each(CASES)('%s', (_, layer, rowCounts, isRounded) => {
    const source = sourceOf(layer, rowCounts[0]);
    const threads = new Threads(processor, count);
    const step = new NativeStep(source, threads, { allocate: guardedScratch });
    const next = seeded(7);
    try {
      for (const rows of rowCounts) {
        const operands = layer.shapes.map((shape) =>
          Array.from({ length: elementCount(shapeAt(shape, rows)) }, () => Math.fround(2 * next() - 1)),
        );
        // A half-empty pair that took in the row after the last would spoil its sums.
        for (const [index, array] of source.bound.input.entries()) array.fill(Number.NaN).set(operands[index]);
        step.run(rows);
        for (const [index, expected] of reference(layer, operands, rows, isRounded).entries()) {
          const actual = source.bound.output[index];
          const worst = expected.reduce((most, value, place) => Math.max(most, Math.abs(value - actual[place])), 0);
          const largest = expected.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
          // Rounding the operands or not makes a difference of about 2e-3.
          expect(worst / largest, `${['dx', 'dw', 'y'][index]} of ${rows} rows`).toBeLessThan(5e-6);
        }
      }
    } finally {
      step.free();
      threads.close();
    }
  });
});

test('the cases have gradients that threads compute from all rows, and ones that they add up in pieces', () => {
  const products = CASES.flatMap(([, layer, [rows]]) => schedulePlan(sourceOf(layer, rows), avx512, 3).phases.flat(2))
    .flatMap(({ product }) => product ?? [])
    .filter(({ paired }) => paired);
  expect(products.some(({ acrossThreads }) => acrossThreads)).toBe(true);
  expect(products.some(({ chunk }) => chunk)).toBe(true);
});

test('packing copies no pixel twice, although windows overlap', () => {
  const layer = convolution([10, 10, 32], [3, 3], 32);
  const [forward] = schedulePlan(sourceOf(layer, 4), avx512, 1)
    .phases.flat(2)
    .flatMap(({ product }) => product ?? [])
    .slice(-1);
  expect(forward.left.buffer?.size).toEqual([(4 * 10 * 10 * 32) / 2]);
});
