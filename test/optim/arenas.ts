import { afterAll } from 'vitest';
import { Threads } from '../../src/backends/native/system/threads.ts';
import { NativeArena } from '../../src/backends/native/update/arena.ts';
import { WasmArena } from '../../src/optim/simd/arena.ts';
import { processors, realProcessors } from '../backends/native/processors.ts';

function native(processor, count) {
  const threads = new Threads(processor, count);
  afterAll(() => threads.close());
  return [`${processor.instructionSet.name}, ${count} threads`, () => new NativeArena(threads)];
}

/** Each way to run the optimizer's kernels: its name, and a function from a capacity to an arena. */
export const arenas = [
  ['WebAssembly', (floats) => new WasmArena(floats)],
  ...processors.map((processor) => native(processor, 1)),
  ...realProcessors.map((processor) => native(processor, 3)),
];
