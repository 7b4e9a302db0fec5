// What can be checked without a cluster manager. test/managers runs the real ones.
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { BaseCluster } from '../../src/cluster/base-cluster.ts';
import { layOut } from '../../src/cluster/launchers/bundle.ts';
import { handles, PATIENTLY, TOKEN } from './harness.ts';

const folder = realpathSync(mkdtempSync(join(tmpdir(), 'shardfit launchers-')));
afterAll(() => rmSync(folder, { recursive: true }));
const local = { executors: 1, host: '127.0.0.1' };

function program(name: string, body: string) {
  writeFileSync(join(folder, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return join(folder, name);
}

test('a missing program is named', async () => {
  const missing = join(folder, 'absent');
  const message = `"${missing}" was not found`;
  await expect(BaseCluster.slurm({ ...local, srun: missing })).rejects.toThrow(message);
  await expect(BaseCluster.spark({ ...local, master: 'local', sparkSubmit: missing })).rejects.toThrow(message);
  await expect(BaseCluster.kubernetes({ ...local, image: 'x', kubectl: missing })).rejects.toThrow(message);
});

test('a cluster manager that fails is reported at once, in its own words and without the token', async () => {
  const srun = program('refusing', 'echo "invalid partition, token $SHARDFIT_TOKEN" >&2; exit 3');
  await expect(BaseCluster.slurm({ ...local, srun })).rejects.toThrow(
    /has ended \(3\).*invalid partition, token \[token\]/s,
  );
});

test('a cluster that nobody joins says how to, when its time is up', async () => {
  const starting = BaseCluster.listen({ token: TOKEN, executors: 2, startTimeoutSeconds: 0.05 });
  await expect(starting).rejects.toThrow(/0 of the 2 executors.*startTimeoutSeconds.*--driver ws:/s);
});

test('a manager gets cores and memory, and its task restarts an executor that is killed or has handed over', async () => {
  const srun = program('srun', 'printf "%s\\n" "$@" > "$0.args"; while [ "$1" != /bin/sh ]; do shift; done; exec "$@"');
  const cluster = await BaseCluster.slurm({
    ...local,
    srun,
    threads: 2,
    memory: '3GB',
    args: ['--comment=$(exit 1) a'],
  });
  onTestFinished(() => cluster.stop());
  const { driver, tasks, ids } = await handles(cluster);
  const args = readFileSync(`${srun}.args`, 'utf8').split('\n');
  expect(args).toEqual(expect.arrayContaining(['--cpus-per-task=2', '--mem-per-cpu=3072M', '--comment=$(exit 1) a']));
  await expect(tasks.call(ids()[0], 'die', null)).rejects.toThrow(/Lost executor 0/);
  expect(await driver.recovering(async () => driver.members)).toMatchObject([
    { id: 1, threads: 2, memoryBytes: 3 * 2 ** 30 },
  ]);
  process.kill(cluster.executors[0].pid, 'SIGTERM');
  await vi.waitFor(() => expect(cluster.executors).toMatchObject([{ id: 2 }]), PATIENTLY);
});

// The lines are those of Slurm 22.05.
const CANCELLED = 'slurmstepd-n1: error: *** STEP 4.0 ON n1 CANCELLED AT 2026-12-31T07:58:35 ***';
const NODE_FAILED = 'srun: error: Node failure on n1';

test.each([
  ['was pre-empted', 2, CANCELLED, 'echo 2026-12-31T07:58:35'],
  ['lost its nodes', 2, NODE_FAILED, 'exit 1'],
  ['was cancelled', 1, CANCELLED, 'echo N/A'],
  ['lost a node and was then cancelled', 1, `${NODE_FAILED}\nsrun: Job step aborted`, 'exit 1'],
  ['ended while the controller is down', 1, CANCELLED, 'exit 1'],
])('a Slurm job that %s has %i submissions', async (_, submissions, output, answer) => {
  program('squeue', `case "$*" in *--jobs=4*) ${answer};; esac`);
  const srun = program('ending', `[ -e "$0.log" ] || echo '${output}' >&2; echo >> "$0.log"`);
  onTestFinished(() => rmSync(`${srun}.log`));
  await expect(BaseCluster.slurm({ ...local, srun })).rejects.toThrow(/has ended/);
  expect(readFileSync(`${srun}.log`, 'utf8')).toHaveLength(submissions);
});

async function argumentsOf(start: (client: string) => Promise<unknown>) {
  const client = program('recording', 'printf "%s\\n" "$@" > "$0.args"');
  await expect(start(client)).rejects.toThrow(/has ended/);
  return readFileSync(`${client}.args`, 'utf8').trim().split('\n');
}

test.each([
  [['--export=NONE'], '--export=SHARDFIT_TOKEN'],
  [['--export', 'A,B=1'], 'SHARDFIT_TOKEN,A,B=1'],
  [['--export=ALL,A=1'], '--export=ALL,A=1'],
])("srun exports the token with the user's %j, and gets one request for memory", async (given, expected) => {
  const args = await argumentsOf((srun) =>
    BaseCluster.slurm({ ...local, srun, memory: '1GB', args: [...given, '--mem=9G'] }),
  );
  expect(args).toContain(expected);
  expect(args.filter((arg) => /^--mem(=|-)/.test(arg))).toEqual(['--mem=9G']);
});

test.each([
  [{ master: 'yarn' }, '2432m', 1024],
  [{ master: 'k8s://https://127.0.0.1', memory: '4GB' }, '8576m', 4096],
  [{ master: 'yarn', conf: { 'spark.executor.memoryOverhead': 4480 } }, '4480', 2048],
  [{ master: 'yarn', conf: { 'spark.executor.memoryOverhead': '8g' } }, '8g', 3904],
  [{ master: 'yarn', args: ['--conf', 'spark.executor.memoryOverhead=1g'] }, '1g', 320],
])('Spark with %j is asked for room for the data, Node, Python and the JVM', async (options, overhead, mebibytes) => {
  const args = await argumentsOf((sparkSubmit) =>
    BaseCluster.spark({ ...local, ...options, sparkSubmit, packageDir: '/x' }),
  );
  // Of a setting that is given twice, Spark takes the last.
  expect(args.findLast((arg) => arg.includes('memoryOverhead'))).toBe(`spark.executor.memoryOverhead=${overhead}`);
  expect(JSON.parse(args[args.length - 1]).arguments).toContain(`--memory=${mebibytes * 2 ** 20}`);
});

test('the bundle gives each package the version of a dependency that it has here', () => {
  const install = (path, ...needs) => {
    mkdirSync(join(folder, path), { recursive: true });
    const dependencies = Object.fromEntries(needs.map((name) => [name, '*']));
    writeFileSync(join(folder, path, 'package.json'), JSON.stringify({ dependencies }));
  };
  install('app', 'left', 'events');
  install('node_modules/left', 'events', 'right');
  install('node_modules/right', 'left');
  install('node_modules/events');
  install('node_modules/left/node_modules/events');
  install('node_modules/unused');
  const layout = [...layOut(new Map([['app', join(folder, 'app')]]))];
  expect(Object.fromEntries(layout.map(([path, source]) => [path, relative(folder, source)]))).toEqual({
    'node_modules/app': 'app',
    'node_modules/left': 'node_modules/left',
    'node_modules/right': 'node_modules/right',
    'node_modules/events': 'node_modules/events',
    'node_modules/left/node_modules/events': 'node_modules/left/node_modules/events',
  });
});
