/** The driver's side of `cluster.run`. */
import { randomUUID } from 'node:crypto';
import { findLostPartitions } from '../../shards/core/copies.ts';
import { partitionsOf } from '../../shards/core/placement.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { Driver, Member } from '../cluster/contract.ts';
import type { ShippedFunction } from '../cluster/functions/contract.ts';
import type { LoopOutcome, LoopStart } from '../training/custom-loop.ts';
import { RemoteReplicas } from '../training/remote-replicas.ts';
import type * as trainingTasks from '../training/tasks.ts';
import { fittedColumns } from './encoding.ts';
import { Cleanup } from './fit/cleanup.ts';
import { prepareTraining, refuseConflicts, startingWeights, withOnlyExtras } from './fit/setup.ts';
import type { BatchOptions } from './options.ts';
import { loadIntoModel } from './programs.ts';
import type { EstimatorSettings } from './settings.ts';
import { type EstimatorState, freshEpoch, rememberWeights, setPartitionSizes } from './state.ts';
import { warnOfFloat32 } from './warnings.ts';

export interface LoopCall {
  readonly driver: Driver;
  readonly fn: ShippedFunction;
  readonly data?: XShards;
}

/** Sets the executors up to train. */
type Prepare = (executors: readonly Member[]) => Promise<LoopStart['training']>;

/** Placing the data is retried if an executor is lost. The user's function has side effects, so it is never retried. */
export async function runOnAll({ driver, fn, data }: LoopCall, prepare?: Prepare): Promise<LoopOutcome[]> {
  const release = data?.lineage.retain();
  try {
    if (data) await findLostPartitions(driver);
    const { executorIds, start } = await driver.recovering(async () => {
      const members = [...driver.members];
      const executorIds = members.map(({ id }) => id);
      await data?.lineage.place(executorIds);
      return { executorIds, start: await prepare?.(members) };
    });
    const channel = randomUUID();
    const keys = data?.lineage.sizes.map((_, partition) => data.lineage.keyOf(partition));
    return await driver.tasks<typeof trainingTasks>('training').callAll(executorIds, 'runLoop', (rank) => {
      const partitionKeys = keys && partitionsOf(rank, executorIds.length, keys.length).map((each) => keys[each]);
      return { fn, channel, executorIds, rank, partitionKeys, training: start };
    });
  } finally {
    await release?.();
  }
}

/** Gives the user's function a trainer, then copies the weights, optimizer state and counters back to the estimator. */
export function trainInLoop(
  settings: EstimatorSettings,
  state: EstimatorState,
  call: LoopCall & { data: XShards },
  options: BatchOptions,
): Promise<LoopOutcome[]> {
  refuseConflicts('cluster.run', options);
  return Cleanup.after(async (cleanup) => {
    const { feed, setup } = await prepareTraining(settings, call.data, options, { isCustomLoop: true });
    cleanup.add(() => feed.release());
    const weights = withOnlyExtras(await startingWeights(settings, state, setup), []);
    const { training } = state;
    setPartitionSizes(training, feed.sizes);
    const position = { iteration: training.iteration, epoch: training.epoch, place: training.soFar.rows };
    const history = {
      validations: training.validations,
      higherIsBetter: {},
      epochLosses: training.epochs.map(({ loss }) => loss),
    };
    if (settings.optimizer.scores.length > 0) {
      throw new Error(
        "The optimizer's schedule reads a validation score, and a custom loop has none. Pass `learningRate` to trainer.update instead.",
      );
    }
    // An executor that leaves must stay until the weights have been fetched.
    const fetched = new Promise<void>((resolve) => cleanup.add(resolve));
    cleanup.add(call.driver.onLeaving(() => fetched));
    let replicas: RemoteReplicas | undefined;
    // The user's function may still hold views of the weights and gradients.
    cleanup.add(() => replicas?.close({ keepValues: true }));
    const outcomes = await runOnAll(call, async (executors) => {
      await replicas?.close();
      replicas = new RemoteReplicas(call.driver, executors, setup);
      await feed.place(replicas.ids);
      await replicas.open(weights, { keepsWholeTables: true });
      await replicas.load(weights);
      return { handle: replicas.handle, position, history };
    });
    const finished = replicas as RemoteReplicas;
    const trained = await finished.fetch(weights);
    const { iteration, epoch, place } = outcomes[0].position ?? position;
    Object.assign(training, { iteration, epoch, loss: undefined, soFar: { ...freshEpoch(), rows: place } });
    state.executors = finished.descriptions;
    warnOfFloat32(settings, state.executors, settings.onWarning);
    rememberWeights(state, trained);
    await loadIntoModel(settings, setup.program.signature, trained);
    settings.columns = fittedColumns(settings, call.data, options);
    return outcomes;
  });
}
