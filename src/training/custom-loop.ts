/** The executor's side of `cluster.run`. */
import type { Table } from 'apache-arrow';
import { partitionsOn } from '../../shards/core/store.ts';
import type { TaskContext } from '../cluster/contract.ts';
import type { ShippedFunction } from '../cluster/functions/contract.ts';
import { reviveFunction } from '../cluster/functions/revive.ts';
import { Group, type Summable } from './collectives.ts';
import { Lockstep } from './lockstep.ts';
import { replicas } from './open-models.ts';
import { type LoopPosition, ReplicaTrainer, type Trainer, type TrainerStart } from './trainer.ts';

export interface RunContext {
  /** From 0 to `size - 1`. */
  readonly rank: number;
  readonly size: number;
  /** This rank's partitions of `data`: those whose number modulo `size` is `rank`. All are loaded when this is first read. */
  readonly partitions: readonly Table[];
  /** The sum (the default) or mean over all ranks, with the same bits on each. */
  allReduce<Value extends number | Summable>(
    value: Value,
    op?: 'sum' | 'mean',
  ): Promise<Value extends number ? number : Value>;
  /** Gives every rank the value that `root` passed. Default root: 0. */
  broadcast<Value>(value: Value, root?: number): Promise<Value>;
  barrier(): Promise<void>;
  /** Needs the option `estimator`. */
  readonly trainer: Trainer;
}

export interface LoopStart {
  readonly fn: ShippedFunction;
  readonly channel: string;
  readonly executorIds: readonly number[];
  readonly rank: number;
  readonly partitionKeys?: readonly string[];
  readonly training?: TrainerStart & { readonly handle: string };
}

export interface LoopOutcome {
  readonly result: unknown;
  readonly position?: LoopPosition;
}

export async function runLoop(start: LoopStart, context: TaskContext): Promise<LoopOutcome> {
  const { rank, executorIds, partitionKeys, training } = start;
  const group = new Group(context, start.channel, executorIds, rank);
  const lockstep = new Lockstep(group);
  const trainer = training && new ReplicaTrainer(replicas.get(training.handle), lockstep, context, training);
  let partitions: Table[] | undefined;
  const runContext: RunContext = {
    rank,
    size: executorIds.length,
    get partitions() {
      if (!partitionKeys) throw new Error('There are no partitions. Pass the option `data` to cluster.run.');
      partitions ??= partitionKeys.map((key) => partitionsOn(context).get(key));
      return partitions;
    },
    get trainer() {
      if (!trainer) throw new Error('There is no trainer. Pass the options `estimator` and `data` to cluster.run.');
      return trainer;
    },
    allReduce: (value, op) => lockstep.allReduce(value, op) as never,
    broadcast: (value, root) => lockstep.broadcast(value, root),
    barrier: () => lockstep.together('called barrier', () => {}),
  };
  // A user's function that is awaiting something else must not keep the call open after another rank has failed.
  const aborted = new Promise<never>((_, reject) =>
    context.signal.addEventListener('abort', () => reject(context.signal.reason)),
  );
  try {
    // Another rank may have failed already, and the listener above does not fire for an earlier abort.
    context.signal.throwIfAborted();
    const result = await Promise.race([
      aborted,
      reviveFunction<(context: RunContext) => unknown>(start.fn)(runContext),
    ]);
    await lockstep.together('returned', () => {});
    return { result, position: trainer?.position };
  } finally {
    trainer?.end();
  }
}
