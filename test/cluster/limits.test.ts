// The trees follow the kernel's cgroup-v2.rst, cgroup-v1/memory.rst, cgroup-v1/cpusets.rst, sched-bwc.rst and proc.rst.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir, totalmem } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { BaseCluster } from '../../src/cluster/base-cluster.ts';
import * as limits from '../../src/cluster/limits.ts';
import { localExecutors } from '../../src/cluster/resources.ts';
import { handles } from './harness.ts';

const GB = 2 ** 30;
const V1_UNLIMITED = '9223372036854771712';
const folder = mkdtempSync(join(tmpdir(), 'shardfit-limits-'));
afterAll(() => rmSync(folder, { recursive: true }));

const V2 = '35 24 0:30 / /sys/fs/cgroup rw,nosuid,nodev,noexec,relatime shared:9 - cgroup2 cgroup2 rw,nsdelegate';
const v1 = (top, ...controllers) =>
  controllers.map((name) => `40 30 0:35 ${top} /sys/fs/cgroup/${name} ro,nosuid - cgroup cgroup rw,${name}`);

/** On a host of 64 cores and 256 GB. */
function limitsOf(groups: string[], mounts: string[], files: object, allowedCores = 64) {
  const root = mkdtempSync(join(folder, 'root-'));
  const write = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), `${text}\n`);
  };
  write('proc/self/cgroup', groups.join('\n'));
  write('proc/self/mountinfo', ['24 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw', ...mounts].join('\n'));
  for (const [path, text] of Object.entries(files)) write(`sys/fs/cgroup/${path}`, text);
  return limits.limitsOn({ root, cores: 64, allowedCores, memoryBytes: 256 * GB });
}

/** The cores, the gigabytes, and the gigabytes that fall to one thread. */
const summary = ({ cores, memoryBytes, memoryShare }) => [cores, memoryBytes / GB, memoryShare(1) / GB];

test('without cgroups, the affinity and the host are the limits', () => {
  const found = limits.limitsOn({ root: join(folder, 'absent'), cores: 64, allowedCores: 8, memoryBytes: 256 * GB });
  expect(summary(found)).toEqual([8, 256, 4]);
});

test.each([
  ['200000 100000', 2],
  ['250000 100000', 2],
  ['10000 100000', 1],
  ['max 100000', 64],
  ['12800000 100000', 64],
])('a container of version 2 with the quota %s has %i cores', (quota, cores) => {
  const files = { 'cpu.max': quota, 'memory.max': 8 * GB, 'memory.high': 'max', 'cpuset.cpus.effective': '0-63' };
  expect(summary(limitsOf(['0::/'], [V2], files))).toEqual([cores, 8, 8]);
});

const docker = (memory, hierarchical) =>
  limitsOf(
    ['5:memory:/docker/abc', '3:cpu,cpuacct:/docker/abc', '1:name=systemd:/docker/abc', '0::/'],
    v1('/docker/abc', 'memory', 'cpu,cpuacct'),
    {
      'cpu,cpuacct/cpu.cfs_quota_us': 100000,
      'cpu,cpuacct/cpu.cfs_period_us': 50000,
      'memory/memory.limit_in_bytes': memory,
      'memory/memory.stat': `cache 0\nhierarchical_memory_limit ${hierarchical}\nhierarchical_memsw_limit 1`,
    },
  );

test('a container of version 1 has its own group mounted as the top', () => {
  expect(summary(docker(8 * GB, 8 * GB))).toEqual([2, 8, 8]);
  expect(summary(docker(V1_UNLIMITED, V1_UNLIMITED))).toEqual([2, 256, 4]);
});

test('version 1 tells of an ancestor that is out of sight', () =>
  expect(summary(docker(V1_UNLIMITED, 128 * GB))).toEqual([2, 128, 2]));

test("Slurm's tasks share the memory of their step, in version 2", () => {
  const job = 'system.slice/slurmstepd.scope/job_7';
  const files = {
    [`${job}/memory.max`]: 32 * GB,
    [`${job}/cpuset.cpus.effective`]: '0-5,32,34',
    [`${job}/step_0/user/memory.max`]: 12 * GB,
    [`${job}/step_0/user/cpuset.cpus.effective`]: '0-3',
    [`${job}/step_0/user/task_1/memory.max`]: 'max',
    'system.slice/slurmstepd.scope/job_70/memory.max': GB,
  };
  const found = limitsOf([`0::/${job}/step_0/user/task_1`], [V2], files, 2);
  expect(summary(found)).toEqual([2, 12, 3]);
  expect([2, 4, 100].map((threads) => found.memoryShare(threads) / GB)).toEqual([6, 12, 12]);
});

test("Slurm's tasks share the memory of their step, in version 1", () => {
  const step = 'slurm/uid_1000/job_7/step_0';
  const found = limitsOf(
    [`6:memory:/${step}/task_1`, `4:cpuset:/${step}`, '3:cpu,cpuacct:/system.slice/slurmd.service'],
    v1('/', 'memory', 'cpuset', 'cpu,cpuacct'),
    {
      [`memory/${step}/memory.limit_in_bytes`]: 12 * GB,
      [`memory/${step}/task_1/memory.limit_in_bytes`]: V1_UNLIMITED,
      [`cpuset/${step}/cpuset.effective_cpus`]: '8-11',
      'cpu,cpuacct/system.slice/cpu.cfs_quota_us': -1,
      'cpu,cpuacct/system.slice/cpu.cfs_period_us': 100000,
    },
    4,
  );
  expect(summary(found)).toEqual([4, 12, 3]);
});

test('names may hold colons and spaces, and memory.high is a limit', () => {
  const mount = '35 24 0:30 /a\\040b /sys/fs/cgroup/my\\040tree rw - cgroup2 none rw';
  const found = limitsOf(['0::/a b/pod.slice:cri:1'], [mount], { 'my tree/pod.slice:cri:1/memory.high': 2 * GB });
  expect(summary(found)).toEqual([64, 2, 2]);
});

test('the limits of a mounted group do not bind a process outside it', () => {
  const files = { 'memory.max': GB, 'cpu.max': '100000 100000' };
  expect(summary(limitsOf(['0::/../other'], [V2], files))).toEqual([64, 256, 4]);
  expect(summary(limitsOf(['0::/jobs2'], [V2.replace(' / ', ' /jobs ')], files))).toEqual([64, 256, 4]);
});

test('the least limit binds, at whatever depth it is', () => {
  const limit = fc.option(fc.integer({ min: 1, max: 300 }));
  const chains = fc.array(fc.tuple(limit, limit), { minLength: 1, maxLength: 6 });
  const holds = fc.property(chains, (chain) => {
    const files = chain.flatMap(([cores, size], depth) => [
      [`${'g/'.repeat(depth + 1)}cpu.max`, `${cores ? cores * 1000 : 'max'} 1000`],
      [`${'g/'.repeat(depth + 1)}memory.max`, size ? size * GB : 'max'],
    ]);
    const found = limitsOf([`0::${'/g'.repeat(chain.length)}`], [V2], Object.fromEntries(files));
    expect(found.cores).toBe(Math.min(64, ...chain.map(([cores]) => cores ?? 64)));
    expect(found.memoryBytes).toBe(GB * Math.min(256, ...chain.map(([, size]) => size ?? 256)));
    expect(found.memoryShare(1)).toBeLessThanOrEqual(found.memoryBytes);
  });
  fc.assert(holds, { seed: 1, numRuns: 40 });
});

test('this process gets no more than Node says', () => {
  const { cores, memoryBytes } = limits.processLimits();
  expect(cores).toBeGreaterThanOrEqual(1);
  expect(cores).toBeLessThanOrEqual(availableParallelism());
  expect(memoryBytes).toBeLessThanOrEqual(Math.min(totalmem(), process.constrainedMemory() || totalmem()));
});

const within = (size, quota = 'max') => limitsOf(['0::/'], [V2], { 'memory.max': size, 'cpu.max': `${quota} 1000` });

async function defaultMembers(found: limits.Limits) {
  const spy = vi.spyOn(limits, 'processLimits').mockReturnValue(found);
  onTestFinished(() => spy.mockRestore());
  const { cluster, driver } = await handles(await BaseCluster.local());
  onTestFinished(() => cluster.stop());
  return driver.members;
}

test('with a quota of 2 cores out of 64, a local cluster has 2 executors, which leave room for the driver', async () => {
  const each = { threads: 1, memoryBytes: 2 * GB };
  expect(await defaultMembers(within(8.5 * GB, '2000'))).toMatchObject([each, each]);
});

test('a local cluster has no more executors than the memory can hold', async () => {
  expect([GB / 4, 4 * GB, 64 * GB].map((size) => localExecutors(within(size)))).toEqual([1, 7, 64]);
  expect(await defaultMembers(within(GB, '3000'))).toMatchObject([{ threads: 3, memoryBytes: GB / 4 }]);
});
