import type { Cluster } from 'shardfit';
import { driverOf } from '#dist/src/cluster/base-cluster.js';

export interface BlockCall {
  /** In milliseconds, on the clock of `performance.now`. */
  readonly start: number;
  readonly end: number;
  /** Steps complete after it. */
  readonly iteration: number;
  readonly steps: number;
  /** What the driver sent and received for it. */
  readonly bytes: number;
}

/** Routes the driver's calls of one training task through `wrap`, which gets the task's inputs and makes the call. */
function intercept(driver, name: string, wrap): void {
  const tasks = driver.tasks.bind(driver);
  driver.tasks = (module) => {
    const caller = tasks(module);
    const callAll = (ids, task, inputFor, options) => {
      const call = (inputs) => caller.callAll(ids, task, inputs, options);
      return module === 'training' && task === name ? wrap(inputFor, call) : call(inputFor);
    };
    return { ...caller, callAll };
  };
}

/** Calls `note` after each block of steps that the cluster's executors finish, replays included. */
export async function watchBlocks(cluster: Cluster, note: (call: BlockCall) => void): Promise<void> {
  const driver = await driverOf(cluster);
  const traffic = (): number => driver.traffic.sent + driver.traffic.received;
  intercept(driver, 'run', async (inputFor, call) => {
    const [start, before] = [performance.now(), traffic()];
    const results = await call(inputFor);
    const [{ steps }] = results;
    const iteration = inputFor(0).block.iteration + steps;
    note({ start, end: performance.now(), steps, iteration, bytes: traffic() - before });
    return results;
  });
}

/** Tells each executor that it has a host to itself, so that a fit uses sockets and not shared memory. */
export async function keepOnSockets(cluster: Cluster): Promise<void> {
  intercept(await driverOf(cluster), 'open', (inputFor, call) =>
    call((rank: number) => ({ ...inputFor(rank), start: { ...inputFor(rank).start, host: String(rank) } })),
  );
}
