/** Opens a program on its engine. Each engine loads on first use, so a compiled program never brings in tfjs. */

import type { ForwardRunner, Program, RunnerOptions, TrainingRunner, TrainingRunnerOptions } from './contract.ts';
import type { CompiledProgram, EagerProgram } from './programs.ts';

export async function openTrainingRunner(program: Program, options: TrainingRunnerOptions): Promise<TrainingRunner> {
  return program.engine === 'compiled'
    ? (await import('./onnx/runners.ts')).openTraining(program as CompiledProgram, options)
    : (await import('./eager/runners.ts')).openTraining(program as EagerProgram, options);
}

export async function openForwardRunner(program: Program, options: RunnerOptions): Promise<ForwardRunner> {
  return program.engine === 'compiled'
    ? (await import('./onnx/runners.ts')).openForward(program as CompiledProgram, options)
    : (await import('./eager/runners.ts')).openForward(program as EagerProgram, options);
}

export { chooseBackend } from './choose.ts';
