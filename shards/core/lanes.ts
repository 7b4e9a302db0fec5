import { setMaxListeners } from 'node:events';
import type { CallOptions } from '../../src/cluster/contract.ts';
import { ExecutorError, ExecutorLostError } from '../../src/cluster/errors.ts';

/**
 * Works through partitions, all executors at once but one partition at a time on each, which bounds their memory.
 * Settles only when no task is running any more.
 */
export async function inLanes(
  partitions: readonly number[],
  executorOf: (partition: number) => number,
  work: (partition: number, executorId: number, options: CallOptions) => Promise<void>,
): Promise<void> {
  const lanes = new Map<number, number[]>();
  for (const partition of partitions) {
    const executorId = executorOf(partition);
    if (!lanes.has(executorId)) lanes.set(executorId, []);
    lanes.get(executorId)?.push(partition);
  }
  const abort = new AbortController();
  // Each executor's call listens, and Node warns from eleven on.
  setMaxListeners(0, abort.signal);
  let failure: { error: unknown } | undefined;
  const runLane = async ([executorId, lane]: [number, number[]]): Promise<void> => {
    for (const partition of lane) {
      if (failure !== undefined) return;
      try {
        await work(partition, executorId, { signal: abort.signal });
      } catch (error) {
        failure ??= { error: namingPartition(error, partition) };
        // After a loss, what the other executors are in the middle of is still wanted.
        if (!(error instanceof ExecutorLostError)) abort.abort();
      }
    }
  };
  await Promise.all([...lanes].map(runLane));
  if (failure !== undefined) throw failure.error;
}

function namingPartition(error: unknown, partition: number): unknown {
  const lacksIt = error instanceof ExecutorError && error.partition === undefined;
  return lacksIt ? new ExecutorError(error.executor, error.cause, partition) : error;
}
