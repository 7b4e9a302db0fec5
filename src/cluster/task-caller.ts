import { setMaxListeners } from 'node:events';
import type { CallOptions, TaskCaller, TaskModule } from './contract.ts';

type Call = (executorId: number, task: string, input: unknown, options?: CallOptions) => Promise<unknown>;

/** Gives an untyped call the types of a task module, and builds `callAll` on it. */
export function taskCaller<Tasks extends TaskModule>(call: Call): TaskCaller<Tasks> {
  async function callAll(
    executorIds: readonly number[],
    task: string,
    inputFor: (rank: number) => unknown,
    { signal, onProgress }: CallOptions = {},
  ): Promise<unknown[]> {
    signal?.throwIfAborted();
    const group = new AbortController();
    setMaxListeners(0, group.signal);
    const forward = (): void => group.abort(signal?.reason);
    signal?.addEventListener('abort', forward);
    let failed = false;
    const results = await Promise.all(
      executorIds.map(async (id, rank) => {
        try {
          return await call(id, task, inputFor(rank), { signal: group.signal, onProgress });
        } catch (error) {
          failed = true;
          return group.abort(error);
        }
      }),
    );
    signal?.removeEventListener('abort', forward);
    if (failed) throw group.signal.reason;
    return results;
  }
  return { call, callAll } as TaskCaller<Tasks>;
}
