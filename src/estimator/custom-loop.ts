/** The driver's side of `cluster.run`. */
import { randomUUID } from 'node:crypto';
import { takeStock } from '../../shards/core/copies.ts';
import { partitionsOf } from '../../shards/core/placement.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { Driver, Member } from '../cluster/contract.ts';
import type { ShippedFunction } from '../cluster/functions/contract.ts';
import type { LoopOutcome, LoopStart } from '../training/custom-loop.ts';
import { RemoteReplicas } from '../training/remote-replicas.ts';
import type * as trainingTasks from '../training/tasks.ts';
import { fittedColumns } from './columns.ts';
import { Cleanup } from './fit/cleanup.ts';
import { keepingExtras, prepareTraining, refuseConflicts, startingWeights } from './fit/setup.ts';
import type { BatchOptions } from './options.ts';
import { warnOfFloat32 } from './precision.ts';
import { loadIntoModel } from './programs.ts';
import type { EstimatorSettings } from './settings.ts';
import { type EstimatorState, freshEpoch, rememberWeights, turnTo } from './state.ts';

export interface LoopCall {
  readonly driver: Driver;
  readonly fn: ShippedFunction;
  readonly data?: XShards;
}

interface Training {
  /** Sets these executors up to train. */
  prepare(executors: readonly Member[]): Promise<LoopStart['training']>;
}

/** Placing data may recover from a loss. The user's function has effects of its own, so it is never run twice. */
export async function runOnAll({ driver, fn, data }: LoopCall, training?: Training): Promise<LoopOutcome[]> {
  const release = data?.lineage.retain();
  try {
    if (data) await takeStock(driver);
    const { executorIds, start } = await driver.recovering(async () => {
      const members = [...driver.members];
      const executorIds = members.map(({ id }) => id);
      await data?.lineage.place(executorIds);
      return { executorIds, start: await training?.prepare(members) };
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

/** Lends the estimator's step to the function, and takes back the weights, the optimizer's state and the counts. */
export function trainInLoop(
  settings: EstimatorSettings,
  memory: EstimatorState,
  call: LoopCall & { data: XShards },
  options: BatchOptions,
): Promise<LoopOutcome[]> {
  refuseConflicts('cluster.run', options);
  return Cleanup.after(async (cleanup) => {
    const { feed, setup } = await prepareTraining(settings, call.data, options, { isCustomLoop: true });
    cleanup.add(() => feed.release());
    const weights = keepingExtras(await startingWeights(settings, memory, setup), []);
    const { standing } = memory;
    turnTo(standing, feed.sizes);
    const position = { iteration: standing.iteration, epoch: standing.epoch, place: standing.soFar.rows };
    const history = {
      validations: standing.validations,
      higherIsBetter: {},
      epochLosses: standing.epochs.map(({ loss }) => loss),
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
    const outcomes = await runOnAll(call, {
      async prepare(executors) {
        await replicas?.close();
        replicas = new RemoteReplicas(call.driver, executors, setup);
        await feed.place(replicas.ids);
        await replicas.open(weights, { keepsWholeTables: true });
        return { session: replicas.session, position, history };
      },
    });
    const finished = replicas as RemoteReplicas;
    const trained = await finished.fetch(weights);
    const { iteration, epoch, place } = outcomes[0].position ?? position;
    Object.assign(standing, { iteration, epoch, loss: undefined, soFar: { ...freshEpoch(), rows: place } });
    memory.executors = finished.descriptions;
    warnOfFloat32(settings, memory.executors);
    rememberWeights(memory, trained);
    await loadIntoModel(settings, setup.program.signature, trained);
    settings.columns = fittedColumns(settings, call.data, options);
    return outcomes;
  });
}
