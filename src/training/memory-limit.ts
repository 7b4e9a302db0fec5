/** Refuses a model that is too large, before allocating it. The sizes are lower bounds, so no refusal is wrong. */

import { processLimits } from '../cluster/limits.ts';
import type { Signature } from '../plan/signature.ts';
import { byteSize, withCommas } from '../wording/numbers.ts';
import { flatSize } from './aggregation/slices.ts';
import type { Group } from './collectives.ts';

/** The bytes that a process will allocate under a memory limit that it shares with others of the same pool. */
export interface MemoryClaim {
  readonly pool: string;
  readonly bytes: number;
}

/** The flat vector is one array, and one mapping where it is shared. */
const MAX_WEIGHTS = 2 ** 30;
/** The user's model, a snapshot, and the next one while it arrives. */
const COPIES_ON_DRIVER = 3;

const bytesOnDriver = (signature: Signature): number => COPIES_ON_DRIVER * 4 * flatSize(signature);

const weightsText = (signature: Signature): string => `${withCommas(flatSize(signature))} weights`;

/** What the driver needs for a fit of this model. */
export function claimOnDriver(signature: Signature): MemoryClaim {
  return { pool: processLimits().memoryPool, bytes: bytesOnDriver(signature) };
}

/** Runs on the driver. */
export function refuseOversizedModel(signature: Signature, isTraining: boolean): void {
  if (flatSize(signature) > MAX_WEIGHTS) {
    throw new RangeError(
      `The model has ${weightsText(signature)}, and the limit is ${withCommas(MAX_WEIGHTS)} (4 GiB). ` +
        'Make its layers or embeddings narrower, or hash ids into fewer rows.',
    );
  }
  if (!isTraining) return;
  const bytes = bytesOnDriver(signature);
  const { memoryBytes } = processLimits();
  if (bytes <= memoryBytes) return;
  throw new RangeError(
    `To train ${weightsText(signature)} the driver needs ${byteSize(bytes)}, and it may use ${byteSize(memoryBytes)}. ` +
      'Give it more memory, or use a smaller model.',
  );
}

interface ExecutorNeed {
  /** Weights, gradients and optimizer state. Memory that neighbours share is counted for only one of them. */
  readonly model: number;
  /** The activations of a batch. */
  readonly batch: number;
}

/** All ranks must call this together, since those under one memory limit add up what they need. */
export async function claimOnExecutor(
  group: Group,
  signature: Signature,
  need: ExecutorNeed,
  driver: MemoryClaim,
): Promise<void> {
  const { memoryBytes, memoryPool } = processLimits();
  const sharing = (await group.gather({ ...need, pool: memoryPool })).filter(({ pool }) => pool === memoryPool);
  const [model, batch] = (['model', 'batch'] as const).map((part) =>
    sharing.reduce((sum, each) => sum + each[part], 0),
  );
  const onDriver = driver.pool === memoryPool ? driver.bytes : 0;
  if (model + batch + onDriver <= memoryBytes) return;
  const parts = [
    `${byteSize(model)} for weights, gradients and optimizer state`,
    ...(batch > 0 ? [`${byteSize(batch)} for a batch`] : []),
    ...(onDriver > 0 ? [`${byteSize(onDriver)} for the driver`] : []),
  ];
  const advice =
    model + onDriver <= memoryBytes
      ? 'Use a smaller `batchSize`, or `microBatches`'
      : 'Spread the executors over more hosts, choose an optimizer with less state, such as SGD, or use a smaller model';
  throw new RangeError(
    `To train ${weightsText(signature)}, ${sharing.length === 1 ? 'this executor needs' : `${sharing.length} executors here need`} ` +
      `${parts.join(', plus ')}, and the memory limit is ${byteSize(memoryBytes)}. ${advice}, or raise the limit.`,
  );
}
