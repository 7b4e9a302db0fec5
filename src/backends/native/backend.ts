import type { Backend } from '../contract.ts';
import type { CompiledProgram } from '../programs.ts';
import { realProcessor } from './system/processor.ts';
import { Threads } from './system/threads.ts';
import { NativeArena } from './update/arena.ts';
import { avx2 } from './x86/avx2.ts';

export function nativeBackendFor(_: CompiledProgram): Backend {
  const processor = realProcessor(avx2);
  return {
    description: { name: 'native', instructionSet: processor.instructionSet.name },
    usesAnyMemory: true,
    open({ threads: count }) {
      const threads = new Threads(processor, count);
      const arena = new NativeArena(threads);
      const runners = import('../onnx/runners.ts');
      return {
        arena,
        openTraining: async (program, options) =>
          (await runners).openTraining(program as CompiledProgram, { ...options, threads: count }),
        openForward: async (program, options) =>
          (await runners).openForward(program as CompiledProgram, { ...options, threads: count }),
        dispose() {
          threads.close();
          arena.free();
        },
      };
    },
    describe: async () => '',
  };
}
