/** The back ends, instruction sets and thread counts that a compiled program is tested on. */
import { chooseBackend } from '../../src/backends/choose.ts';
import { nativeBackend } from '../../src/backends/native/backend.ts';
import { guardedArray, guardedScratch } from '../backends/native/guards.ts';
import { processors, realProcessors } from '../backends/native/processors.ts';

const guards = { allocate: guardedScratch, allocateArray: guardedArray };

export const onnxTarget = { name: 'ONNX Runtime', threads: 1, backend: (program) => chooseBackend(program, 'onnx') };

export const nativeTargets = [
  ...processors.map((processor) => ({
    name: `${processor.instructionSet.name} between guard pages`,
    threads: 1,
    backend: () => nativeBackend(processor, guards),
  })),
  // These reuse memory, as users' steps do.
  ...realProcessors.map((processor) => ({
    name: `${processor.instructionSet.name} on three threads`,
    threads: 3,
    backend: () => nativeBackend(processor),
  })),
  // Only large steps get strips unless a test asks.
  ...realProcessors.slice(0, 1).flatMap((processor) => [
    {
      name: 'strips of two rows between guard pages',
      threads: 1,
      backend: () => nativeBackend(processor, { ...guards, rowsPerStrip: () => 2 }),
    },
    {
      name: 'strips of one row on two threads',
      threads: 2,
      backend: () => nativeBackend(processor, { rowsPerStrip: () => 1 }),
    },
  ]),
  // And only large models pack their weights in parts.
  ...realProcessors.slice(0, 1).map((processor) => ({
    name: 'weights packed in parts on two threads',
    threads: 2,
    backend: () => nativeBackend(processor, { mostPacked: 4 }),
  })),
];

export const targets = [...nativeTargets, onnxTarget];

/** Opens a runner whose `dispose` also closes its workspace. */
export async function openOn(target, kind: 'openTraining' | 'openForward', program, options) {
  const backend = await (program.engine === 'tfjs' ? chooseBackend(program) : target.backend(program));
  const workspace = backend.open({ threads: target.threads, floats: 0 });
  const runner = await workspace[kind](program, options);
  return { ...runner, dispose: () => runner.dispose().then(() => workspace.dispose()) };
}
