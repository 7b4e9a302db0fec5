/**
 * The native back end generates machine code for a whole step, for this processor and the model's own shapes.
 * `lower` turns a plan into kernels, `graph` fuses and schedules them and plans their memory, `emit` writes them in the
 * language of `vector`, and `x86` renders that. `update` does the same for the optimizer, and `system` runs it all.
 */
import type { Backend } from '../contract.ts';
import type { CompiledProgram } from '../programs.ts';
import { describeKernels } from './describe.ts';
import { Ports } from './ports.ts';
import { openCopier } from './records.ts';
import { type Machine, openForward, openTraining } from './runners.ts';
import { schedulePlan } from './step.ts';
import type { Processor } from './system/processor.ts';
import { Threads } from './system/threads.ts';
import { NativeArena } from './update/arena.ts';

export function nativeBackend(processor: Processor, options: Omit<Machine, 'threads'> = {}): Backend {
  const { instructionSet } = processor;
  const { precision } = options;
  return {
    description: { name: 'native', instructionSet: instructionSet.name, precision },
    usesAnyMemory: true,
    open({ threads: count }) {
      const threads = new Threads(processor, count);
      const arena = new NativeArena(threads);
      const copiers: { fields: unknown; free(): void }[] = [];
      const machine = { ...options, threads };
      return {
        arena,
        openTraining: async (program, options) => openTraining(program as CompiledProgram, options, machine),
        openForward: async (program, options) => openForward(program as CompiledProgram, options, machine),
        openCopier(words, fields, maxRows) {
          const copier = openCopier(threads, words, fields, maxRows);
          // The code holds the targets' addresses, which keep no array alive.
          copiers.push({ fields, free: copier.free });
          return copier;
        },
        dispose() {
          threads.close();
          for (const copier of copiers.splice(0)) copier.free();
          arena.free();
        },
      };
    },
    async describe(program, { threads, maxRows, hasPeers, disassemble }) {
      const { plan, draws, signature } = program as CompiledProgram;
      const { bind } = new Ports(signature, maxRows, () => new Float32Array(0));
      const scheduled = schedulePlan({ plan, draws, maxRows, hasPeers, precision, bind }, instructionSet, threads);
      return describeKernels(scheduled, disassemble ? instructionSet : undefined);
    },
  };
}
