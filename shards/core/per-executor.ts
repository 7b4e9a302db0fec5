import { setMaxListeners } from 'node:events';
import type { CallOptions } from '../../src/cluster/contract.ts';
import { ExecutorError, ExecutorLostError } from '../../src/cluster/errors.ts';

/**
 * Runs `work` on all executors in parallel, but for one partition at a time on each, which bounds their memory. Even
 * after a failure, it settles only when no task is running.
 */
export async function runPerExecutor(
  partitions: readonly number[],
  executorOf: (partition: number) => number,
  work: (partition: number, executorId: number, options: CallOptions) => Promise<void>,
): Promise<void> {
  const queues = new Map<number, number[]>();
  for (const partition of partitions) {
    const executorId = executorOf(partition);
    if (!queues.has(executorId)) queues.set(executorId, []);
    queues.get(executorId)?.push(partition);
  }
  const abort = new AbortController();
  // Each executor's call adds a listener, and Node warns about more than ten.
  setMaxListeners(0, abort.signal);
  let failure: { error: unknown } | undefined;
  const runQueue = async ([executorId, queue]: [number, number[]]): Promise<void> => {
    for (const partition of queue) {
      if (failure !== undefined) return;
      try {
        await work(partition, executorId, { signal: abort.signal });
      } catch (error) {
        failure ??= { error: withPartitionNumber(error, partition) };
        // After an executor is lost, the tasks that are running on the others are still needed.
        if (!(error instanceof ExecutorLostError)) abort.abort();
      }
    }
  };
  await Promise.all([...queues].map(runQueue));
  if (failure !== undefined) throw failure.error;
}

function withPartitionNumber(error: unknown, partition: number): unknown {
  const lacksPartition = error instanceof ExecutorError && error.partition === undefined;
  return lacksPartition ? new ExecutorError(error.executor, error.cause, partition) : error;
}
