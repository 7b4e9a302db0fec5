import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import type { Cluster } from 'shardfit';
import { onTestFinished } from 'vitest';
import { driverOf } from '../../src/cluster/base-cluster.ts';
import type { ReplicaDescription, ReplicaStart } from '../../src/training/protocol.ts';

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
export function alterStarts(cluster: Cluster, alter: Alteration): Promise<() => void> {
  return interceptCalls(cluster, (caller) => ({
    callAll(ids, task, inputFor, options) {
      const altered = (rank: number) => {
        const input = inputFor(rank);
        if (task === 'open') alter(input.start, rank, ids[rank]);
        return input;
      };
      return caller.callAll(ids, task, altered, options);
    },
  }));
}

/** Puts other methods in the place of the driver's calls about training, until the test ends or the result is called. */
export async function interceptCalls(cluster: Cluster, methodsFor): Promise<() => void> {
  const driver = await driverOf(cluster);
  const { tasks } = driver;
  let isActive = true;
  driver.tasks = (module) => {
    const caller = tasks.call(driver, module);
    return isActive && module === 'training' ? { ...caller, ...methodsFor(caller) } : caller;
  };
  const restore = (): void => {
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

/** Gives a list that gains the executors' descriptions each time that they set up for training, until the test ends. */
export async function watchReplicas(cluster: Cluster): Promise<ReplicaDescription[][]> {
  const opened: ReplicaDescription[][] = [];
  await interceptCalls(cluster, (caller) => ({
    async callAll(ids, task, ...rest) {
      const results = await caller.callAll(ids, task, ...rest);
      if (task === 'open') opened.push(results);
      return results;
    },
  }));
  return opened;
}
