/**
 * The cores and memory that this process may use. Node's own figures are not enough: Node 20 ignores CPU quotas, and
 * every version reads only the memory limit of the process's own cgroup, whereas Slurm and systemd limit an ancestor.
 */
import { readFileSync, statSync } from 'node:fs';
import { availableParallelism, cpus, hostname, totalmem } from 'node:os';
import { join, posix } from 'node:path';

export interface Limits {
  /** Whole cores, and at least one: threads that wait for each other all stall when a quota stops one of them. */
  readonly cores: number;
  readonly memoryBytes: number;
  /** Identifies the memory limit: equal for all processes whose memory counts against it. */
  readonly memoryPool: string;
  /** The memory for a process with this many threads, assuming that similar processes use the other cores. */
  memoryShare(threads: number): number;
}

export interface Host {
  /** Where `proc` and the cgroups' mount points are. */
  readonly root: string;
  readonly cores: number;
  /** The cores in the process's affinity mask. */
  readonly allowedCores: number;
  readonly memoryBytes: number;
}

/** The limits of a cgroup and its descendants. Version 1 has a cgroup per controller, mostly at the same path. */
interface Group {
  readonly path: string;
  readonly cores: number;
  readonly memoryBytes: number;
  /** Absent for the host itself. */
  readonly folder?: string;
  /** Whether the process is directly in this group, not in a descendant. */
  readonly isOwn: boolean;
}

const UNLIMITED = Number.POSITIVE_INFINITY;

/** A file is absent where its controller is off, and outside Linux. The empty text then means no limit. */
function textOf(...path: string[]): string {
  try {
    return readFileSync(join(...path), 'utf8').trim();
  } catch {
    return '';
  }
}

/** No limit is written as "max" in version 2, and as -1 or a huge number in version 1. */
const limitIn = (text: string | undefined): number => (Number(text) > 0 ? Number(text) : UNLIMITED);

const isWithin = (path: string, ancestor: string): boolean => `${path}/`.startsWith(ancestor.replace(/\/?$/, '/'));

function coresOfQuota(quota: string, period: string | undefined): number {
  return Number(period) > 0 ? limitIn(quota) / Number(period) : UNLIMITED;
}

/** Counts the cores in a list such as "0-3,8". An empty list inherits the parent's. */
function coresOfList(list: string): number {
  const ranges = list ? list.split(',').map((range) => range.split('-').map(Number)) : [];
  return ranges.reduce((count, [first, last = first]) => count + last - first + 1, 0) || UNLIMITED;
}

function groupIn(folder: string, path: string, isOwn: boolean): Group {
  const read = (name: string): string => textOf(folder, name);
  const [quota, period] = read('cpu.max').split(' ');
  const cores = Math.min(
    coresOfQuota(quota, period),
    coresOfQuota(read('cpu.cfs_quota_us'), read('cpu.cfs_period_us')),
    coresOfList(read('cpuset.cpus.effective') || read('cpuset.effective_cpus')),
  );
  // memory.high counts as a limit: above it the kernel kills nothing, but throttles heavily.
  const limits = ['memory.max', 'memory.high', 'memory.limit_in_bytes'].map((name) => limitIn(read(name)));
  return { path, folder, cores, memoryBytes: Math.min(...limits), isOwn };
}

/** The cgroup file systems. A container may have only the part below `top` mounted. */
function mountsUnder(root: string): { top: string; folder: string; controllers: string[] }[] {
  const unescaped = (path: string): string =>
    path.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
  const lines = textOf(root, 'proc/self/mountinfo').matchAll(/^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S* (\S+)$/gm);
  return [...lines].map(([, top, point, type, options]) => ({
    top: unescaped(top),
    folder: join(root, unescaped(point)),
    controllers: type === 'cgroup2' ? [''] : options.split(','),
  }));
}

/** The process's cgroups, and all their ancestors that it can see. */
function groupsUnder(root: string): Group[] {
  const mounts = mountsUnder(root);
  const groups: Group[] = [];
  for (const [, names, own] of textOf(root, 'proc/self/cgroup').matchAll(/^\d+:([^:\n]*):(\/.*)$/gm)) {
    const [controller] = names.split(',');
    // A path through ".." lies outside the cgroup namespace, where nothing can be read.
    if (own.split('/').includes('..')) continue;
    for (const { top, folder, controllers } of mounts) {
      if (!controllers.includes(controller) || !isWithin(own, top)) continue;
      const groupAt = (path: string): Group => groupIn(join(folder, posix.relative(top, path)), path, path === own);
      for (let path = own; path !== top; path = posix.dirname(path)) groups.push(groupAt(path));
      const highest = groupAt(top);
      groups.push(highest);
      // Version 1 also reports the lowest limit of the ancestors that are not mounted here.
      const hidden = limitIn(/^hierarchical_memory_limit (\d+)$/m.exec(textOf(folder, 'memory.stat'))?.[1]);
      if (hidden < highest.memoryBytes)
        groups.push({ path: '/', folder, cores: UNLIMITED, memoryBytes: hidden, isOwn: false });
    }
  }
  return groups;
}

/** Containers may all see their cgroup at the same path, but its inode is unique until the next reboot. */
function poolOf({ root }: Host, folder: string | undefined): string {
  const kernel = textOf(root, 'proc/sys/kernel/random/boot_id') || hostname();
  return folder ? `${kernel} ${statSync(folder).ino}` : kernel;
}

export function limitsOn(host: Host): Limits {
  const groups = groupsUnder(host.root);
  const all: Group[] = [{ path: '/', cores: host.cores, memoryBytes: host.memoryBytes, isOwn: false }, ...groups];
  const leastCores = (of: Group[]): number => Math.max(1, Math.floor(Math.min(...of.map(({ cores }) => cores))));
  // Assumes that the process has its own group's limit to itself. Other limits are shared in proportion to cores.
  const own = Math.min(...groups.filter(({ isOwn }) => isOwn).map(({ memoryBytes }) => memoryBytes));
  const memoryBytes = Math.min(...all.map((group) => group.memoryBytes));
  const shareOf = (group: Group, threads: number): number =>
    group.memoryBytes * Math.min(1, threads / leastCores(all.filter(({ path }) => isWithin(group.path, path))));
  return {
    cores: Math.min(host.allowedCores, leastCores(all)),
    memoryBytes,
    memoryPool: poolOf(host, all.find((group) => group.memoryBytes === memoryBytes)?.folder),
    memoryShare: (threads) =>
      own === memoryBytes && own < host.memoryBytes ? own : Math.min(...all.map((group) => shareOf(group, threads))),
  };
}

export function processLimits(): Limits {
  const allowedCores = availableParallelism();
  return limitsOn({ root: '/', cores: Math.max(cpus().length, allowedCores), allowedCores, memoryBytes: totalmem() });
}
