import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import type { Cluster } from 'shardfit';
import { onTestFinished } from 'vitest';
import { driverOf } from '../../src/cluster/cluster.ts';
import type { ReplicaStart } from '../../src/training/protocol.ts';

/** Whether executors on this machine get the native back end, and with it shared memory. */
export const SHARES_MEMORY =
  process.platform === 'linux' && process.arch === 'x64' && /\bavx2\b/.test(readFileSync('/proc/cpuinfo', 'utf8'));

export type HostOf = (rank: number, executorId: number) => unknown;

export const ALL_APART: HostOf = (rank) => rank;

/**
 * Tells executors that they are on these hosts whenever they set up for training, until the test ends or the result is
 * called. Those on different hosts use sockets.
 */
export function pretendHosts(cluster: Cluster, hostOf: HostOf): Promise<() => void> {
  return alterStarts(cluster, (start, rank, executorId) => {
    start.host = String(hostOf(rank, executorId));
  });
}

type Alteration = (
  start: { -readonly [Key in keyof ReplicaStart]: ReplicaStart[Key] },
  rank: number,
  executorId: number,
) => void;

/** Changes what executors are told when they set up for training, until the test ends or the result is called. */
export async function alterStarts(cluster: Cluster, alter: Alteration): Promise<() => void> {
  const driver = await driverOf(cluster);
  const { tasks } = driver;
  driver.tasks = (module) => {
    const caller = tasks.call(driver, module);
    const callAll = (ids, task, inputFor, options) => {
      const moved = (rank: number) => {
        const input = inputFor(rank);
        const start = task === 'open' && input.start;
        if (module === 'training' && start) alter(start, rank, ids[rank]);
        return input;
      };
      return caller.callAll(ids, task, moved, options);
    };
    return { ...caller, callAll };
  };
  let isActive = true;
  const restore = (): void => {
    if (isActive) driver.tasks = tasks;
    isActive = false;
  };
  onTestFinished(restore);
  return restore;
}

/** The descriptors and mappings of shardfit's shared files in a process. */
export function sharedFilesOf(pid: number): string[] {
  const targetOf = (descriptor: string): string => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${descriptor}`);
    } catch {
      return 'closed meanwhile';
    }
  };
  const mappings = readFileSync(`/proc/${pid}/maps`, 'utf8').split('\n');
  return [...readdirSync(`/proc/${pid}/fd`).map(targetOf), ...mappings].filter((line) =>
    line.includes('memfd:shardfit-'),
  );
}
