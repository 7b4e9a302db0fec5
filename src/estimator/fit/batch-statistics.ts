/** The batch statistics that a call asks of its executors. They may still find that they cannot add theirs up. */
import type { Program } from '../../backends/contract.ts';
import { type BatchStatistics, type LocalCause, takesBatchStatistics } from '../../training/batch-statistics.ts';
import type { FitOptions } from '../options.ts';
import type { Standing } from '../state.ts';

export interface Circumstances {
  /** In a user's loop, ranks need not compute gradients equally often. */
  readonly isCustomLoop?: boolean;
  /** Where the checkpoint that the call resumes stood. */
  readonly resumed?: Standing;
}

type Options = Pick<FitOptions, 'batchStatistics' | 'microBatches' | 'averageEvery'>;

/** Undefined for a model that takes none. */
export function wantedStatistics(
  program: Program,
  options: Options,
  circumstances: Circumstances,
): BatchStatistics | undefined {
  if (!takesBatchStatistics(program)) return undefined;
  const cause = causeOfLocal(options, circumstances);
  return cause ? { scope: 'local', cause } : { scope: 'global' };
}

function causeOfLocal(
  { batchStatistics, microBatches = 1, averageEvery }: Options,
  { isCustomLoop, resumed }: Circumstances,
): LocalCause | undefined {
  if (batchStatistics === 'local') return 'option';
  if (isCustomLoop) return 'customLoop';
  if (microBatches > 1) return 'microBatches';
  if (averageEvery !== undefined) return 'averageEvery';
  // A resumed run goes on as it began. Checkpoints without the field are from when all statistics were local.
  if (batchStatistics === undefined && resumed && resumed.batchStatistics !== 'global') return 'checkpoint';
  return undefined;
}
