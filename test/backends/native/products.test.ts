/** A dense layer's three products against float64, at sizes that take each path of the template. */
import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { nativeBackend } from '../../../src/backends/native/backend.ts';
import type { Scheduled } from '../../../src/backends/native/step.ts';
import { compile } from '../../../src/compiler/compile.ts';
import { chain, dense } from '../../compiler/models.ts';
import { uniform } from '../../compiler/oracle.ts';
import { openOn } from '../../compiler/targets.ts';
import { guardedArray, guardedScratch } from './guards.ts';
import { processors, realProcessors } from './processors.ts';

interface Case {
  readonly path: string;
  readonly rows: number;
  readonly depth: number;
  readonly width: number;
  /** A field that one of the step's products must have, from so many threads on. */
  readonly reaches?: readonly ['chunk' | 'acrossThreads' | 'panelStride', number];
}

const CASES: readonly Case[] = [
  { path: 'a single value', rows: 1, depth: 1, width: 1 },
  { path: 'remainder tiles', rows: 13, depth: 17, width: 67 },
  { path: 'padded strides', rows: 7, depth: 128, width: 256 },
  { path: 'several groups of panels', rows: 50, depth: 259, width: 323, reaches: ['panelStride', 1] },
  { path: 'a depth of more than 256 rows', rows: 803, depth: 19, width: 35, reaches: ['chunk', 1] },
  { path: "a thread's own rows in panels, in chunks", rows: 259, depth: 257, width: 261 },
  { path: "a gradient from all threads' rows", rows: 17, depth: 65, width: 131, reaches: ['acrossThreads', 2] },
];

interface Sums {
  readonly values: Float64Array;
  /** The sums of the terms' magnitudes, which bound the rounding. */
  readonly magnitudes: Float64Array;
  readonly depth: number;
}

function sumsOf(
  height: number,
  width: number,
  depth: number,
  term: (row: number, column: number, step: number) => number,
): Sums {
  const [values, magnitudes] = [new Float64Array(height * width), new Float64Array(height * width)];
  for (let place = 0; place < values.length; place++) {
    const [row, column] = [Math.floor(place / width), place % width];
    for (let step = 0; step < depth; step++) {
      const value = term(row, column, step);
      values[place] += value;
      magnitudes[place] += Math.abs(value);
    }
  }
  return { values, magnitudes, depth };
}

function expectSums(actual: Float32Array, { values, magnitudes, depth }: Sums, what: string): void {
  expect(actual.length, what).toBe(values.length);
  const tolerance = 2 ** -23 * (2 + Math.sqrt(depth));
  const wrong = values.findIndex((value, place) =>
    Number.isFinite(value)
      ? !(Math.abs(actual[place] - value) <= tolerance * magnitudes[place])
      : !Object.is(actual[place], value),
  );
  expect(wrong, `${what} is ${actual[wrong]}, not ${values[wrong]}`).toBe(-1);
}

/** Adds a weight to each row, so that the step needs the input's gradient. The weight's is the sum of its rows. */
class Offsets extends tf.layers.Layer {
  static className = 'Offsets';
  #table!: tf.LayerVariable;

  constructor(readonly tableShape: number[]) {
    super({});
  }

  override build(): void {
    this.#table = this.addWeight('offsets', this.tableShape, 'float32', tf.initializers.zeros());
  }

  override call(inputs: tf.Tensor | tf.Tensor[]): tf.Tensor {
    return tf.add([inputs].flat()[0], this.#table.read());
  }
}

/** With this loss, the labels are the gradient of the outputs. */
const dotProduct = (labels: tf.Tensor, outputs: tf.Tensor): tf.Tensor => tf.sum(tf.mul(labels, outputs), -1);

const MACHINES = processors.flatMap((processor) =>
  (realProcessors.includes(processor) ? [1, 2, 3] : [1]).map((threads) => ({ processor, threads })),
);

describe.each(CASES)('products with $path', ({ rows: maxRows, depth, width, reaches }) => {
  test.each(['finite values', 'infinities and NaN'])('agree with float64 on %s', async (kind) => {
    const next = uniform(maxRows + width);
    const [x, kernel, dy] = [maxRows * depth, depth * width, maxRows * width].map((length) => {
      const values = Float32Array.from({ length }, () => 2 * next() - 1);
      if (kind === 'finite values') return values;
      // The last value lies in a remainder tile, beside lanes that must stay out of the sums.
      values[length - 1] = Infinity;
      values[Math.floor(next() * length)] = -Infinity;
      return values;
    });
    if (kind !== 'finite values') x[Math.floor(next() * x.length)] = Number.NaN;
    const model = chain([depth], new Offsets([depth]), dense(width, { useBias: false, kernelInitializer: 'zeros' }));
    const { program } = await compile({ model, mode: 'train', engine: 'compiled', losses: [dotProduct] });
    const [offsetSlot, kernelSlot] = program.signature.weights;
    const expected = [...new Set([maxRows, Math.min(maxRows, 2)])].map((rows) => ({
      rows,
      outputs: sumsOf(rows, width, depth, (row, column, step) => x[row * depth + step] * kernel[step * width + column]),
      ofKernel: sumsOf(depth, width, rows, (row, column, step) => x[step * depth + row] * dy[step * width + column]),
      ofOffsets: sumsOf(
        1,
        depth,
        rows * width,
        (_, column, step) => dy[step] * kernel[column * width + (step % width)],
      ),
    }));

    for (const { processor, threads } of MACHINES) {
      const scheduled: Scheduled[] = [];
      const profile = (each: Scheduled): BigInt64Array => {
        scheduled.push(each);
        return new BigInt64Array(1024);
      };
      const backend = () =>
        nativeBackend(processor, { allocate: guardedScratch, allocateArray: guardedArray, profile });
      const [weights, gradients] = [0, 0].map(() => guardedArray('float32', depth + kernel.length) as Float32Array);
      weights.set(kernel, kernelSlot.offset);
      const runner = await openOn({ threads, backend }, 'openTraining', program, { maxRows, weights, gradients });
      if (reaches && threads >= reaches[1]) {
        expect(
          scheduled[0].phases.flat(2).some(({ product }) => product?.[reaches[0]]),
          reaches[0],
        ).toBe(true);
      }
      runner.inputs[0].set(x);
      runner.labels[0].set(dy);
      runner.rowWeights.fill(1);
      for (const { rows, outputs, ofKernel, ofOffsets } of expected) {
        const where = `at ${rows} rows on ${threads} threads of ${processor.instructionSet.name}`;
        const result = await runner.step({ rows, penaltyScale: 1, seed: 1, step: 0 });
        const gradientOf = ({ offset, size }: typeof kernelSlot): Float32Array =>
          gradients.subarray(offset, offset + size);
        expectSums(result.outputs[0], outputs, `an output ${where}`);
        expectSums(gradientOf(kernelSlot), ofKernel, `the kernel's gradient ${where}`);
        expectSums(gradientOf(offsetSlot), ofOffsets, `the input's gradient ${where}`);
      }
      await runner.dispose();
    }
  });
});
