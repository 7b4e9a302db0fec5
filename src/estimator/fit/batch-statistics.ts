/** Chooses between global and local batch statistics. Executors may still have to fall back to local ones. */
import { quoteAll } from '../../../shards/features/faults.ts';
import type { Warn } from '../../../shards/features/warnings.ts';
import type { Program } from '../../backends/contract.ts';
import { type BatchStatistics, type LocalCause, takesBatchStatistics } from '../../training/batch-statistics.ts';
import type { FitOptions } from '../options.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { TrainingState } from '../state.ts';

export interface TrainingContext {
  /** In a user's loop, ranks may compute gradients different numbers of times. */
  readonly isCustomLoop?: boolean;
  /** The training state of the checkpoint that is being resumed. */
  readonly resumed?: TrainingState;
}

type Options = Pick<FitOptions, 'batchStatistics' | 'microBatches' | 'averageEvery'>;

/** Undefined for a model that uses no batch statistics. */
export function wantedStatistics(
  program: Program,
  options: Options,
  context: TrainingContext,
): BatchStatistics | undefined {
  if (!takesBatchStatistics(program)) return undefined;
  const cause = causeOfLocal(options, context);
  return cause ? { scope: 'local', cause } : { scope: 'global' };
}

function causeOfLocal(
  { batchStatistics, microBatches = 1, averageEvery }: Options,
  { isCustomLoop, resumed }: TrainingContext,
): LocalCause | undefined {
  if (batchStatistics === 'local') return 'option';
  if (isCustomLoop) return 'customLoop';
  if (microBatches > 1) return 'microBatches';
  if (averageEvery !== undefined) return 'averageEvery';
  // A resumed run keeps its setting.
  if (batchStatistics === undefined && resumed && hadLocalStatistics(resumed)) return 'checkpoint';
  return undefined;
}

/** A checkpoint without `batchStatistics` either had only frozen layers, or predates global statistics. */
function hadLocalStatistics({ batchStatistics, holdsFrozenStatistics }: TrainingState): boolean {
  return batchStatistics ? batchStatistics === 'local' : !holdsFrozenStatistics;
}

/**
 * Old releases trained frozen batch normalisation on each batch's statistics, which is a different function from the
 * one that is scored and saved. So a resumed run changes behaviour, and warns. It keeps the checkpoint's moving
 * statistics, since its scores so far were computed with them.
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
