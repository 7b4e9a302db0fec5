import { exec } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { Cluster } from 'shardfit';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { trainOnDiamonds } from '../cluster/diamonds.ts';
import { handles, isRunning } from '../cluster/harness.ts';
import { commandLines, eventually, killDriverOf, MANAGERS, run, tokenOf, workspace } from './daemons.ts';
import { testTraining, trainLocally } from './training.ts';

const { folder, start } = workspace();
const root = `${MANAGERS}/slurm/usr`;
const libraries = `${root}/lib/${readdirSync(`${root}/lib`).find((name) => name.includes('-linux-'))}`;
const queueIsEmpty = () => expect(run('squeue --noheader')).toBe('');

beforeAll(async () => {
  process.env.PATH = `${root}/bin:${process.env.PATH}`;
  process.env.LD_LIBRARY_PATH = `${libraries}:${libraries}/slurm-wlm`;
  process.env.SLURM_CONF = `${folder}/slurm.conf`;
  for (const name of ['state', 'spool']) mkdirSync(`${folder}/${name}`);
  writeFileSync(`${folder}/key`, randomBytes(1024), { mode: 0o600 });
  const settings = {
    ClusterName: 'test',
    SlurmctldHost: 'localhost(127.0.0.1)',
    SlurmUser: 'root',
    PluginDir: `${libraries}/slurm-wlm`,
    PlugStackConfig: '/dev/null',
    AuthInfo: `socket=${folder}/munge.sock`,
    ProctrackType: 'proctrack/linuxproc',
    TaskPlugin: 'task/none',
    MailProg: '/bin/true',
    SelectType: 'select/cons_tres',
    SelectTypeParameters: 'CR_CPU_Memory',
    DefMemPerCPU: 100,
    SlurmdParameters: 'config_overrides',
    StateSaveLocation: `${folder}/state`,
    SlurmdSpoolDir: `${folder}/spool`,
    SlurmctldPidFile: `${folder}/controller.pid`,
    SlurmdPidFile: `${folder}/node.pid`,
    NodeName: 'n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000',
    PreemptType: 'preempt/partition_prio',
    PreemptMode: 'CANCEL',
  };
  const partitions = ['main Default=YES', 'gentle GraceTime=60', 'urgent PriorityTier=2'];
  writeFileSync(
    process.env.SLURM_CONF,
    [...Object.entries(settings), ...partitions.map((partition) => ['PartitionName', `${partition} Nodes=n1`])]
      .map(([key, value]) => `${key}=${value}\n`)
      .join(''),
  );
  const files = { 'key-file': 'key', socket: 'munge.sock', 'pid-file': 'munge.pid', 'seed-file': 'seed' };
  start('munge', `${root}/sbin/munged`, [
    '-F',
    '-f',
    ...Object.entries(files).map(([flag, name]) => `--${flag}=${folder}/${name}`),
  ]);
  await eventually(() => expect(existsSync(`${folder}/munge.sock`)).toBe(true));
  start('controller', `${root}/sbin/slurmctld-wlm`, ['-D']);
  start('node', `${root}/sbin/slurmd-wlm`, ['-D', '-N', 'n1', '-d', `${root}/sbin/slurmstepd-wlm`]);
  await eventually(() => expect(run('sinfo --noheader --format=%T')).toBe('idle'));
});

describe('a Slurm cluster', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await Cluster.slurm({ executors: 2, memory: '512MB', tls: true });
  });

  test('is a job with the cores and memory asked for, and shows its token nowhere', () => {
    const job = run('scontrol show job');
    expect(job).toMatch(/NumTasks=2 CPUs\/Task=1.*MinMemoryCPU=(1536M|1\.50G)/s);
    expect([job, ...commandLines()].join()).not.toContain(tokenOf(cluster.executors[0].pid));
  });

  testTraining(() => cluster);

  test('replaces an executor that has handed over', async () => {
    const [victim] = cluster.executors;
    process.kill(victim.pid, 'SIGTERM');
    await eventually(() => expect([isRunning(victim.pid), cluster.executors.length]).toEqual([false, 2]));
  });

  test('completes its job on stop', async () => {
    const pids = cluster.executors.map(({ pid }) => pid);
    await cluster.stop();
    expect(pids.filter(isRunning)).toEqual([]);
    await eventually(() => expect(run('scontrol show job')).toContain('JobState=COMPLETED'));
  });
});

test.each([
  ['is pre-empted', 'main', 'srun --partition=urgent --ntasks=4 true'],
  ['is pre-empted with a grace time', 'gentle', 'srun --partition=urgent --ntasks=4 true'],
  [
    'loses its node',
    'main',
    'scontrol update NodeName=n1 State=DOWN Reason=test; scontrol update NodeName=n1 State=RESUME',
  ],
])('a job that %s is submitted again, and the fit gives the same bits', async (_, partition, command) => {
  const cluster = await Cluster.slurm({ executors: 2, minExecutors: 2, args: [`--partition=${partition}`] });
  onTestFinished(() => cluster.stop());
  const job = run('squeue --noheader --format=%i');
  const disturb = async () => {
    await promisify(exec)(command);
    await eventually(() => expect(cluster.executors.map(({ id }) => id)).not.toContain(0));
  };
  const { bits } = await trainOnDiamonds(cluster, { disturb });
  expect(bits).toBe((await trainLocally(2)).bits);
  expect(cluster.executors).toHaveLength(2);
  expect(Number(run('squeue --noheader --name=shardfit --format=%i'))).toBeGreaterThan(Number(job));
});

test("when a user cancels the job, work fails with Slurm's words and does not wait", async () => {
  const { cluster, driver } = await handles(await Cluster.slurm({ executors: 1, startTimeoutSeconds: 3600 }));
  run('scancel --name=shardfit');
  await eventually(() => expect(cluster.executors).toEqual([]));
  await expect(driver.recovering(async () => {})).rejects.toThrow(/srun has ended.*CANCELLED/s);
  await cluster.stop();
});

test('inside an allocation, the executors are a step of its job', () => {
  const entry = JSON.stringify(new URL('../../dist/src/cluster/base-cluster.js', import.meta.url));
  const source = `import { BaseCluster as Cluster } from ${entry};
    import { execSync } from 'node:child_process';
    const cluster = await Cluster.slurm({ executors: 2 });
    console.log(cluster.executors.length, String(execSync('squeue --noheader --format=%j')).trim());
    await cluster.stop();`;
  expect(run('salloc --ntasks=2 --job-name=outer', process.execPath, '--input-type=module', '--eval', source)).toBe(
    '2 outer',
  );
});

test("a refused job fails with Slurm's own words", () =>
  expect(Cluster.slurm({ executors: 2, args: ['--partition=absent'] })).rejects.toThrow(/invalid partition/i));

test('a job that stays in the queue is withdrawn at the time limit', async () => {
  const starting = Cluster.slurm({ executors: 1, args: ['--begin=now+1hour'], startTimeoutSeconds: 3 });
  await expect(starting).rejects.toThrow(/0 of the 1 executors.*queued and waiting/s);
  await eventually(queueIsEmpty);
});

test('a killed driver leaves no job, not even one that is still queued', async () => {
  await killDriverOf(`Cluster.slurm({ executors: 1, args: ['--begin=now+1hour'] })`, () =>
    expect(run('squeue --noheader --format=%T')).toBe('PENDING'),
  );
  await eventually(queueIsEmpty);
});

test.each([['--export=NONE'], ['--export=HOME'], ['--mem=2G']])("the user's %s goes with our options", async (arg) => {
  const cluster = await Cluster.slurm({ executors: 1, memory: '512MB', args: [arg] });
  expect(cluster.executors).toHaveLength(1);
  await cluster.stop();
});
