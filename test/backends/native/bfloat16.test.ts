/** The instructions on pairs, the check at first use, and whole models in bfloat16. */
import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { nativeBackend } from '../../../src/backends/native/backend.ts';
import { obstacleToBfloat16 } from '../../../src/backends/native/detect.ts';
import { type Processor, realProcessor } from '../../../src/backends/native/system/processor.ts';
import { bitsOf, type Instruction } from '../../../src/backends/native/vector/language.ts';
import { avx2 } from '../../../src/backends/native/x86/avx2.ts';
import { avx512 } from '../../../src/backends/native/x86/avx512.ts';
import { chain, dense } from '../../compiler/models.ts';
import { openSeeded } from '../../compiler/oracle.ts';
import { emulatedAvx512 } from './emulator.ts';
import { guardedArray, guardedScratch } from './guards.ts';
import { mapLanes } from './harness.ts';
import { pairsOnAvx2, realBfloat16 } from './pairs.ts';

const columnsOf = (rows: number[][]) => rows[0].map((_, column) => Int32Array.from(rows, (row) => row[column]));
const pair = (low: number, high: number) => (bitsOf(low) >>> 16) | (bitsOf(high) & 0xffff0000);

test('pairUp rounds to the nearest even, flushes subnormals and keeps NaN', () => {
  const [floats, expected] = columnsOf([
    [0x3f807fff, 0x3f80],
    [0x3f808000, 0x3f80],
    [0x3f808001, 0x3f81],
    [0xbf818000, 0xbf82],
    [0x7f7fffff, 0x7f80],
    [0xff800000, 0xff80],
    [0x807fffff, 0x8000],
    [0x7f800001, 0x7fc0],
    [0xffffffff, 0xffff],
  ]);
  for (const processor of [emulatedAvx512, realBfloat16 ?? []].flat()) {
    const pairs = mapLanes(
      processor,
      (code, low, high) => code.apply('pairUp', low, high),
      floats,
      floats.toReversed(),
    );
    expect(pairs).toEqual(expected.map((low, place) => low | (expected[expected.length - 1 - place] << 16)));
  }
});

test("the emulator's dot product follows Intel's manual", () => {
  const [a, b, sum, expected] = columnsOf([
    [pair(2, 3), pair(5, 7), bitsOf(0.5), bitsOf(31.5)],
    // The high halves come first, and their sum is rounded before the low ones are added.
    [pair(1, 2 ** 15), pair(1, 2 ** 15), bitsOf(-(2 ** 30)), bitsOf(1)],
    [pair(2 ** 15, 1), pair(2 ** 15, 1), bitsOf(-(2 ** 30)), 0],
    // Subnormal factors, addends and results count as zero.
    [pair(2 ** -130, 0), pair(2 ** 100, 0), 0, 0],
    [pair(2 ** -63, 0), pair(2 ** -63, 0), bitsOf(2 ** -127), bitsOf(2 ** -126)],
    [pair(2 ** -64, 0), pair(2 ** -64, 0), 0, 0],
    // A NaN in the low halves wins over one in the high halves, and that over one in the sum.
    [0x7fc30000, 0x00007f82, 0x7fc50000, 0x7fc20000],
    [0x7fc30000, 0x7fc40000, 0x7fc50000, 0x7fc30000],
    [pair(Infinity, 0), 0, 0, 0xffc00000],
  ]);
  expect(mapLanes(emulatedAvx512, (code, ...operands) => code.apply('dotPairs', ...operands), a, b, sum)).toEqual(
    expected,
  );
});

describe('the check at first use', () => {
  const AVX512 = ['avx512f', 'avx512dq', 'avx512vl', 'avx512bw'];
  const flags = new Set([...AVX512, 'avx512_bf16']);

  /** The check knows AVX-512 by identity, so the fault goes into that very object for a while. */
  function obstacleWith(spoil: (instruction: Extract<Instruction, { is: 'vector' }>) => void) {
    const { render } = avx512;
    avx512.render = (routines) => {
      for (const { instructions } of routines) for (const each of instructions) if (each.is === 'vector') spoil(each);
      return render(routines);
    };
    try {
      return obstacleToBfloat16(flags, emulatedAvx512);
    } finally {
      avx512.render = render;
    }
  }

  test('passes on a sound processor, and names what another lacks', () => {
    expect(obstacleToBfloat16(flags, realBfloat16 ?? emulatedAvx512)).toBeUndefined();
    expect(obstacleToBfloat16(new Set(AVX512), emulatedAvx512)).toBe('the processor lacks AVX-512 BF16');
    expect(obstacleToBfloat16(flags, realProcessor(avx2))).toBe("the processor's AVX-512 failed its check");
  });

  test.each([
    ['the dot product', 'dotPairs', 'multiplyAdd'],
    ['the rounding', 'pairUp', 'or'],
  ] as const)('finds a fault in %s', (_, op, instead) => {
    const obstacle = obstacleWith((instruction) => {
      if (instruction.op === op) instruction.op = instead;
    });
    expect(obstacle).toBe("the processor's AVX-512 BF16 failed its check");
  });
});

function open(model: tf.LayersModel, processor: Processor, threads: number, precision, maxRows: number) {
  const guards = threads === 1 ? { allocate: guardedScratch, allocateArray: guardedArray } : {};
  const backend = () => nativeBackend(processor, { ...guards, precision });
  return openSeeded({ model, targets: [{ name: precision, threads, backend }] }, maxRows);
}

const stepOf = (rows: number) => ({ rows, penaltyScale: 1, seed: 1, step: 0 });
const TANH = { activation: 'tanh' };

test.each([
  ['a perceptron', () => chain([33], dense(48, TANH), dense(17, TANH), dense(3))],
  ['an LSTM', () => chain([3, 17], tf.layers.lstm({ units: 16 }), dense(19))],
  [
    'convolutions',
    () => chain([9, 3], ...[17, 16].map((filters) => tf.layers.conv1d({ filters, kernelSize: 3, ...TANH }))),
  ],
])('the gradients of %s are near those of float32, and not the same', async (_, build) => {
  const model = build();
  const gradientsOn = async (processor: Processor, threads: number, precision: string) => {
    const { runner, gradients } = await open(model, processor, threads, precision, 8);
    for (const rows of [8, 5]) await runner.step(stepOf(rows));
    await runner.dispose();
    return gradients;
  };
  const exact = await gradientsOn(realProcessor(avx2), 1, 'float32');
  for (const [processor, threads] of [
    [emulatedAvx512, 1],
    [realBfloat16 ?? pairsOnAvx2, 3],
  ] as const) {
    const rounded = await gradientsOn(processor, threads, 'bfloat16');
    const error = Math.hypot(...rounded.map((value, place) => value - exact[place])) / Math.hypot(...exact);
    expect(error).toBeLessThan(0.02);
    expect(error).toBeGreaterThan(1e-4);
  }
});

test('a small model learns in the emulator', async () => {
  const { runner, weights, gradients } = await open(
    chain([16], dense(24, TANH), dense(16)),
    emulatedAvx512,
    1,
    'bfloat16',
    15,
  );
  runner.labels[0].set(runner.inputs[0].map((value: number) => Math.tanh(value)));
  const losses = [];
  for (let step = 0; step < 80; step++) {
    losses.push((await runner.step(stepOf(15))).objective);
    for (const [place, gradient] of gradients.entries()) weights[place] -= 0.05 * gradient;
  }
  await runner.dispose();
  expect(losses[79]).toBeLessThan(losses[0] / 50);
});
