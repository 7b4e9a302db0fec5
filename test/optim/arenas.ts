import { afterAll } from 'vitest';
import { realProcessor } from '../../src/backends/native/system/processor.ts';
import { Threads } from '../../src/backends/native/system/threads.ts';
import { NativeArena } from '../../src/backends/native/update/arena.ts';
import { avx2 } from '../../src/backends/native/x86/avx2.ts';
import { WasmArena } from '../../src/optim/simd/arena.ts';

const processors = [realProcessor(avx2)];

function native(processor, count) {
  const threads = new Threads(processor, count);
  afterAll(() => threads.close());
  return [`${processor.instructionSet.name}, ${count} threads`, () => new NativeArena(threads)];
}

/** Each way to run the optimizer's kernels: its name, and a function from a capacity to an arena. */
export const arenas = [
  ['WebAssembly', (floats) => new WasmArena(floats)],
  ...processors.map((processor) => native(processor, 1)),
  ...processors.slice(0, 1).map((processor) => native(processor, 3)),
];
