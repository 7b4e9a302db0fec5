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

/** Calls `note` after each block of steps that the cluster's executors finish, replays included. */
export async function watchBlocks(cluster: Cluster, note: (call: BlockCall) => void): Promise<void> {
  const driver = await driverOf(cluster);
  const tasks = driver.tasks.bind(driver);
  const traffic = (): number => driver.traffic.sent + driver.traffic.received;
  driver.tasks = (module) => {
    const caller = tasks(module);
    const callAll = async (ids, task, inputFor, options) => {
      const [start, before] = [performance.now(), traffic()];
      const results = await caller.callAll(ids, task, inputFor, options);
      if (module !== 'training' || task !== 'run') return results;
      const [{ steps }] = results;
      note({
        start,
        end: performance.now(),
        steps,
        iteration: inputFor(0).block.iteration + steps,
        bytes: traffic() - before,
      });
      return results;
    };
    return { ...caller, callAll };
  };
}

/** Tells each executor that it has a host to itself, so that a fit uses sockets and not shared memory. */
export async function keepOnSockets(cluster: Cluster): Promise<void> {
  const driver = await driverOf(cluster);
  const tasks = driver.tasks.bind(driver);
  driver.tasks = (module) => {
    const caller = tasks(module);
    const callAll = (ids, task, inputFor, options) => {
      const apart = (rank: number) => ({ ...inputFor(rank), start: { ...inputFor(rank).start, host: String(rank) } });
      return caller.callAll(ids, task, module === 'training' && task === 'open' ? apart : inputFor, options);
    };
    return { ...caller, callAll };
  };
}
