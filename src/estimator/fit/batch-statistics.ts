/** The batch statistics that a call asks of its executors. They may still find that they cannot add theirs up. */
import { quoteAll } from '../../../shards/features/faults.ts';
import type { Warn } from '../../../shards/features/warnings.ts';
import type { Program } from '../../backends/contract.ts';
import { type BatchStatistics, type LocalCause, takesBatchStatistics } from '../../training/batch-statistics.ts';
import type { FitOptions } from '../options.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { TrainingState } from '../state.ts';

export interface Circumstances {
  /** In a user's loop, ranks need not compute gradients equally often. */
  readonly isCustomLoop?: boolean;
  /** Where the checkpoint that the call resumes stood. */
  readonly resumed?: TrainingState;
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
  // A resumed run goes on as it began.
  if (batchStatistics === undefined && resumed && hadLocalStatistics(resumed)) return 'checkpoint';
  return undefined;
}

/** A checkpoint that names none had only frozen layers, or is from when all statistics were local. */
function hadLocalStatistics({ batchStatistics, holdsFrozenStatistics }: TrainingState): boolean {
  return batchStatistics ? batchStatistics === 'local' : !holdsFrozenStatistics;
}

/**
 * Such a run does not go on as it began, because it trained another function than the one that is scored and saved. It
 * keeps the checkpoint's moving statistics, which are those that its scores so far were taken with.
 */
export async function warnOfDriftedStatistics(
  { model, optimizer }: EstimatorSettings,
  resumed: TrainingState,
  warn: Warn,
): Promise<void> {
  if (resumed.holdsFrozenStatistics) return;
  const { frozenNormalisations } = await import('../../model/frozen-normalisation.ts');
  const layers = frozenNormalisations(model, optimizer.frozen(model.weights.map(({ originalName }) => originalName)));
  if (layers.length === 0) return;
  const message =
    `The checkpoint of step ${resumed.iteration} is from a release in which frozen batch normalisation ` +
    `(${quoteAll(layers.map(({ name }) => name))}) took the statistics of each batch. From here on it uses the checkpoint's ` +
    'moving statistics and leaves them alone, so the loss may jump. They may have drifted from the pretrained ones: ' +
    'to have those, start a run in another folder.';
  warn({ kind: 'checkpoint', message });
}
