/** Whether batch normalisation sees the rows of all executors, or each executor's own. */
import type { BackendDescription, Program } from '../backends/contract.ts';
import type { CompiledProgram } from '../backends/programs.ts';
import type { Group } from './collectives.ts';

export type LocalCause = 'option' | 'microBatches' | 'averageEvery' | 'customLoop' | 'checkpoint' | 'backend';

export type BatchStatistics = { readonly scope: 'global' } | { readonly scope: 'local'; readonly cause: LocalCause };

export function takesBatchStatistics(program: Program): boolean {
  if (program.engine === 'tfjs') return program.signature.weights.some(({ role }) => role === 'state');
  return (program as CompiledProgram).plan.nodes.some(({ op }) => op === 'SumAcross');
}

/** Only the native back end can pause within a step to sum statistics across executors. */
export function statisticsOn(backends: readonly BackendDescription[]): BatchStatistics {
  return backends.every(({ name }) => name === 'native') ? { scope: 'global' } : { scope: 'local', cause: 'backend' };
}

/** Every rank must call this. All get the same answer, since a rank that summed alone would wait for ever. */
export async function agreeOnStatistics(
  wanted: BatchStatistics | undefined,
  backend: BackendDescription,
  group: Group,
): Promise<BatchStatistics | undefined> {
  return wanted?.scope === 'global' ? statisticsOn(await group.gather(backend)) : wanted;
}
