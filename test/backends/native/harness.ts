import { addressOf } from '../../../src/backends/native/system/libc.ts';
import { load, type Processor } from '../../../src/backends/native/system/processor.ts';
import { Threads } from '../../../src/backends/native/system/threads.ts';
import { at, Routine, type Vector } from '../../../src/backends/native/vector/language.ts';

/** Builds a routine and runs it once, as a step would: with subnormals flushed. */
export function run(processor: Processor, write: (code: Routine) => void): void {
  const code = new Routine(processor.instructionSet);
  write(code);
  const threads = new Threads(processor, 1);
  const loaded = load(processor, [code]);
  try {
    threads.run(loaded.addressOf(code));
  } finally {
    loaded.free();
    threads.close();
  }
}

/** Applies a function of vectors along arrays of equal length. */
export function mapLanes<Values extends Float32Array | Int32Array>(
  processor: Processor,
  compute: (code: Routine, ...operands: Vector[]) => Vector,
  ...inputs: Values[]
): Values {
  const output = inputs[0].slice() as Values;
  run(processor, (code) => {
    const offset = code.assign(0);
    const place = (values: Values) => at(code.assign(addressOf(values)), 0, offset);
    const turn = (lanes: number) => {
      code.store(place(output), compute(code, ...inputs.map((input) => code.load(place(input), lanes))), lanes);
      code.advance(offset, 4 * lanes);
    };
    code.repeat(Math.floor(output.length / code.lanes), () => turn(code.lanes));
    if (output.length % code.lanes > 0) turn(output.length % code.lanes);
  });
  return output;
}

/** Numbers from 0 up to 1, by a 32-bit linear congruential generator whose state is scrambled on the way out. */
export function seeded(seed: number): () => number {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    const mixed = Math.imul(state ^ (state >>> 15), 0x2c1b3c6d);
    return ((mixed ^ (mixed >>> 13)) >>> 0) / 2 ** 32;
  };
}
