/** A few kernels that must give the same bits in every instruction set, and one for bfloat16, whose result is known. */
import { addressOf } from './system/libc.ts';
import { alignedArray } from './system/memory.ts';
import { load, type Processor } from './system/processor.ts';
import { FUNCTIONS } from './vector/functions.ts';
import { type Address, after, at, Routine, type Source } from './vector/language.ts';

const VALUES = 512;
/** A multiple of the vector width in every instruction set. */
const WIDTH = 64;
/** Leaves a partial vector in every instruction set. */
const RAGGED_WIDTH = 43;
const TILE_ROWS = 6;

type Kernel = (code: Routine, input: Address, output: Address) => void;

/** A kernel that stores `count` values, a vector at a time. */
function storing(
  count: number,
  compute: (code: Routine, input: Address, first: number, lanes: number) => Source,
): Kernel {
  return (code, input, output) => {
    for (let first = 0; first < count; first += code.lanes) {
      const lanes = Math.min(code.lanes, count - first);
      code.store(after(output, 4 * first), compute(code, input, first, lanes), lanes);
    }
  };
}

const KERNELS: Readonly<Record<string, Kernel>> = {
  'a matrix product'(code, input, output) {
    const columns = Array.from({ length: WIDTH / code.lanes }, (_, column) => 4 * code.lanes * column);
    const sums = Array.from({ length: TILE_ROWS }, () => columns.map(() => code.inRegister(0)));
    const [left, right] = [code.assign(input.base), code.assign(input.base)];
    code.repeat(VALUES / WIDTH, () => {
      const weights = columns.map((offset) => code.load(at(right, offset)));
      for (const [row, ofRow] of sums.entries()) {
        const factor = code.broadcast(at(left, 4 * WIDTH * row));
        for (const [column, sum] of ofRow.entries()) code.applyTo(sum, 'multiplyAdd', factor, weights[column], sum);
      }
      code.advance(left, 4);
      code.advance(right, 4 * WIDTH);
    });
    for (const [place, sum] of sums.flat().entries()) code.store(after(output, 4 * code.lanes * place), sum);
  },
  'the exponential': storing(WIDTH, (code, input, first) => FUNCTIONS.Exp(code, code.load(after(input, 4 * first)))),
  comparisons: storing(WIDTH, (code, input, first) => {
    const [a, b, c] = [0, 1, 2].map((row) => after(input, 4 * (first + row * WIDTH)));
    const truth = code.apply('xor', code.apply('less', a, b), code.apply('greaterInt', b, c));
    return code.apply('select', truth, a, code.apply('lessOrEqual', c, a));
  }),
  'partial vectors': storing(RAGGED_WIDTH, (code, input, first, lanes) =>
    code.apply('add', code.load(after(input, 4 * first), Math.min(lanes, RAGGED_WIDTH - 2 - first)), 1),
  ),
  'a gather': storing(RAGGED_WIDTH, (code, input, first, lanes) => code.gather(after(input, 28 * first), 28, lanes)),
  'a transposition': storing(WIDTH, (code, input, first) => {
    const quads = Array.from({ length: code.lanes / 4 }, (_, quad) => after(input, 20 * (first + 4 * quad)));
    const [a, b] = [0, 16].map((offset) => code.loadQuads(quads.map((quad) => after(quad, offset))));
    const [low, high] = [code.apply('zipLow', a, b), code.apply('zipHigh', a, b)];
    return code.apply('sub', code.apply('zipPairsLow', low, high), code.apply('zipPairsHigh', high, low));
  }),
  'a sum across lanes'(code, input, output) {
    // Sums of whole numbers are exact, so their order does not matter.
    let sum = code.inRegister(0);
    for (let first = 0; first < WIDTH; first += code.lanes) {
      sum = code.apply('add', sum, code.apply('round', code.apply('mul', after(input, 4 * first), 1000)));
    }
    const total = code.across((a, b) => code.apply('add', a, b), sum);
    code.store(output, code.broadcast(code.firstLane(total)), 1);
  },
};

function runOn(processor: Processor, code: Routine, memory: Float32Array): void {
  const loaded = load(processor, [code]);
  try {
    processor.functionAt(loaded.addressOf(code))(addressOf(memory));
  } finally {
    loaded.free();
  }
}

/** The input, and then the output of each kernel. */
function memoryAfterKernels(processor: Processor): Int32Array {
  const kernels = Object.values(KERNELS);
  const memory = alignedArray(Float32Array, (1 + kernels.length) * VALUES);
  for (let place = 0; place < memory.length; place++) memory[place] = 5 * Math.sin(place * place);
  const code = new Routine(processor.instructionSet);
  for (const [place, kernel] of kernels.entries()) {
    kernel(code, at(code.argument), at(code.argument, 4 * VALUES * (1 + place)));
  }
  runOn(processor, code, memory);
  return new Int32Array(memory.buffer, memory.byteOffset, memory.length);
}

/** Names the first kernel on which two processors differ, if there is one. */
export function firstDisagreement(reference: Processor, candidate: Processor): string | undefined {
  const [expected, actual] = [reference, candidate].map(memoryAfterKernels);
  const place = expected.findIndex((word, at) => word !== actual[at]);
  return place < 0 ? undefined : ['the input of its kernels', ...Object.keys(KERNELS)][Math.floor(place / VALUES)];
}

/** Odd, so that the last pair is half empty. */
const PAIRED_DEPTH = 7;

/** Multiplies the first rows of the input by the input, and stores the tile in `output`. */
function productOfPairs(code: Routine, input: Address, output: Address): void {
  const columns = Array.from({ length: WIDTH / code.lanes }, (_, column) => 4 * code.lanes * column);
  const sums = Array.from({ length: TILE_ROWS }, () => columns.map(() => code.inRegister(0)));
  for (let step = 0; step < PAIRED_DEPTH; step += 2) {
    const pairOf = (read: (step: number) => Source): Source =>
      code.apply('pairUp', read(step), step + 1 < PAIRED_DEPTH ? read(step + 1) : 0);
    const weights = columns.map((offset) => pairOf((row) => after(input, 4 * WIDTH * row + offset)));
    for (const [row, ofRow] of sums.entries()) {
      const factor = pairOf((column) => code.broadcast(after(input, 4 * (WIDTH * row + column))));
      for (const [column, sum] of ofRow.entries()) code.applyTo(sum, 'dotPairs', factor, weights[column], sum);
    }
  }
  for (const [place, sum] of sums.flat().entries()) code.store(after(output, 4 * code.lanes * place), sum);
}

/** Whether a tile of bfloat16 pairs gives exactly what float32 arithmetic does on the rounded operands. */
export function passesBfloat16Check(processor: Processor): boolean {
  // Between 1 and 2, bfloat16 values are multiples of 1/128, so the products add up exactly in any order.
  const steps = Array.from({ length: VALUES }, (_, place) => 128 + ((place * place + 37 * place) % 509) / 4);
  const signed = (count: number, place: number): number => (place % 3 === 0 ? -count : count) / 128;
  const rounded = steps.map((count) => (count % 1 === 0.5 ? 2 * Math.round(count / 2) : Math.round(count))).map(signed);
  const memory = alignedArray(Float32Array, VALUES + TILE_ROWS * WIDTH);
  memory.set(steps.map(signed));
  const code = new Routine(processor.instructionSet);
  productOfPairs(code, at(code.argument), at(code.argument, 4 * VALUES));
  runOn(processor, code, memory);
  return memory.subarray(VALUES).every((actual, place) => {
    const column = place % WIDTH;
    const factors = rounded.slice(place - column, place - column + PAIRED_DEPTH);
    return actual === factors.reduce((sum, factor, step) => sum + factor * rounded[WIDTH * step + column], 0);
  });
}
