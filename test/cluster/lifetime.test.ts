import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test, vi } from 'vitest';
import { BaseCluster } from '../../src/cluster/base-cluster.ts';
import { executorScript } from '../../src/cluster/launchers/installation.ts';
import { handles, isRunning, listening, PATIENTLY, TASKS, TOKEN } from './harness.ts';

async function startDriver(rest: string, cluster = 'await Cluster.local({ executors: 2 })') {
  const source = `
    import { BaseCluster as Cluster, driverOf } from ${JSON.stringify(new URL('../../dist/src/cluster/base-cluster.js', import.meta.url))};
    const driver = await driverOf(${cluster});
    const tasks = driver.tasks(${JSON.stringify(TASKS)});
    const ready = () => console.log(JSON.stringify(driver.members.map(({ pid }) => pid)));
    const busy = (then) => tasks.call(0, 'block', 1e6, { onProgress: () => { ready(); then?.(); } });
    ${rest}`;
  const child = spawn(process.execPath, ['--input-type=module', '--eval', source], {
    stdio: ['ignore', 'pipe', 'ignore'],
    detached: true,
  });
  const exited = once(child, 'exit');
  const [line] = await once(createInterface(child.stdout), 'line');
  return { child, exited, pids: JSON.parse(line) as number[] };
}

const allEnded = (pids: number[]) => vi.waitUntil(() => !pids.some(isRunning), PATIENTLY);

test('a script that uses the default cluster and never stops it exits, and so do the executors', async () => {
  const { exited, pids } = await startDriver(`await tasks.call(0, 'block', 50); ready();`, '');
  expect(await exited).toEqual([0, null]);
  await allEnded(pids);
});

test.concurrent.each([
  ['an exception', `await busy(() => setImmediate(() => { throw new Error(); }));`, undefined],
  ['SIGINT', 'await busy();', 'SIGINT'],
  ['SIGKILL', 'await busy();', 'SIGKILL'],
] as const)('executors, idle or blocked, end with a driver that ends by %s', async (_how, rest, signal) => {
  const { child, exited, pids } = await startDriver(rest);
  if (signal) child.kill(signal);
  expect(await exited).toEqual(signal ? [null, signal] : [1, null]);
  await allEnded(pids);
});

test('executors in DuckDB, in native work or in an endless loop end with a killed driver', async () => {
  const { child, pids } = await startDriver(
    `const begun = (name, id) => new Promise((onProgress) => tasks.call(id, name, undefined, { onProgress }));
    await Promise.all(['queryForEver', 'grind', 'spin'].map(begun));
    ready();`,
    'await Cluster.local({ executors: 3, threads: 1 })',
  );
  onTestFinished(() => {
    for (const pid of pids.filter(isRunning)) process.kill(pid, 'SIGKILL');
  });
  child.kill('SIGKILL');
  await allEnded(pids);
});

test('a remote executor in native work stops with its cluster, with the usual code', async () => {
  const { cluster, tasks, started } = await listening();
  onTestFinished(() => void started[0].child.kill('SIGKILL'));
  await new Promise((onProgress) => tasks.call(0, 'grind', undefined, { onProgress }).catch(() => {}));
  await cluster.stop();
  expect((await started[0].ended).code).toBe(0);
});

const AS_FIRST_PROCESS = ['--user', '--map-root-user', '--pid', '--kill-child'];

test.skipIf(spawnSync('unshare', [...AS_FIRST_PROCESS, 'true']).status !== 0)(
  "a container's first process, which cannot kill itself, leaves an endless loop when its driver goes",
  async () => {
    let child: ChildProcess;
    const cluster = await BaseCluster.listen({
      token: TOKEN,
      onListening(url) {
        const command = [process.execPath, executorScript(), `--driver=${url}`, '--threads=1'];
        child = spawn('unshare', [...AS_FIRST_PROCESS, ...command], { env: { ...process.env, SHARDFIT_TOKEN: TOKEN } });
      },
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    const exited = once(child, 'exit');
    const { tasks } = await handles(cluster);
    await new Promise((onProgress) => tasks.call(0, 'spin', undefined, { onProgress }).catch(() => {}));
    expect(cluster.executors[0].pid).toBe(1);
    await cluster.stop();
    expect(await exited).toEqual([75, null]);
  },
);

test('executors still serve a driver that catches Ctrl-C', async () => {
  const { child, exited } = await startDriver(`
    setInterval(() => {}, 1000);
    process.on('SIGINT', async () => process.exit(await tasks.call(0, 'echo', 7)));
    ready();`);
  process.kill(-(child.pid as number), 'SIGINT');
  expect(await exited).toEqual([7, null]);
});
