import { simplify } from '../../plan/simplify/index.ts';
import type { Backend, MatmulPrecision } from '../contract.ts';
import { type ArrayAllocator, Ports } from '../ports.ts';
import type { CompiledProgram } from '../programs.ts';
import { compiledForwardRunner, compiledTrainingRunner, type PlanLoader } from '../runners.ts';
import { describeKernels } from './describe.ts';
import { openCopier } from './records.ts';
import { NativeStep, type StepHooks, type StepSource, schedulePlan } from './step.ts';
import { alignedArray } from './system/memory.ts';
import type { Processor } from './system/processor.ts';
import { Threads } from './system/threads.ts';
import { NativeArena } from './update/arena.ts';

interface NativeOptions extends StepHooks {
  /** Tests pass one that surrounds each array with guard pages. */
  readonly allocateArray?: ArrayAllocator;
  /** Applies to training only. Scores and predictions stay in float32, like those of the saved model. */
  readonly precision?: MatmulPrecision;
}

const allocateAligned: ArrayAllocator = (dtype, length) =>
  dtype === 'int32' ? alignedArray(Int32Array, length) : alignedArray(Float32Array, length);

export function nativeBackend(processor: Processor, options: NativeOptions = {}): Backend {
  const { instructionSet } = processor;
  const { precision, allocate, allocateArray = allocateAligned } = options;
  return {
    description: { name: 'native', instructionSet: instructionSet.name, precision },
    usesAnyMemory: true,
    open({ threads: count }) {
      const threads = new Threads(processor, count);
      const arena = new NativeArena(threads);
      const copiers: { fields: unknown; free(): void }[] = [];
      const loaderOf = (source: Omit<StepSource, 'bind'>): PlanLoader => ({
        allocateArray,
        load: ({ bind }) => new NativeStep({ ...source, bind }, threads, options),
        loadConstraints: (plan, { bind }) =>
          new NativeStep({ plan: simplify(plan), draws: [], maxRows: 1, bind }, threads, { allocate }),
      });
      return {
        arena,
        openTraining: (program: CompiledProgram, settings) =>
          compiledTrainingRunner(program, settings, loaderOf({ ...program, ...settings, precision })),
        openForward: (program: CompiledProgram, settings) =>
          compiledForwardRunner(program, settings, loaderOf({ ...program, maxRows: settings.maxRows })),
        openCopier(words, fields, maxRows) {
          const copier = openCopier(threads, words, fields, maxRows);
          // Generated code holds only raw addresses, so `fields` keeps the target arrays from being collected.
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
