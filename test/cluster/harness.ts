import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { BaseCluster, driverOf } from '../../src/cluster/base-cluster.ts';
import { executorScript } from '../../src/cluster/launchers/installation.ts';

export const TASKS = new URL('tasks.mjs', import.meta.url).href;
export const TOKEN = 'a-token-for-the-tests-only';
export const PATIENTLY = { timeout: 60_000, interval: 20 };

export async function handles(cluster: BaseCluster) {
  const driver = await driverOf(cluster);
  return {
    cluster,
    driver,
    tasks: driver.tasks<Record<string, (input) => never>>(TASKS),
    ids: () => driver.members.map(({ id }) => id),
  };
}

/** Starts an executor as a user would for `Cluster.listen`. */
export function startExecutor(url: string, { token = TOKEN, args = [] as string[], script = executorScript() } = {}) {
  const child = spawn(process.execPath, [script, `--driver=${url}`, '--threads=1', ...args], {
    env: { ...process.env, SHARDFIT_TOKEN: token },
    stdio: ['ignore', 'inherit', 'pipe'],
  });
  let stderr = '';
  child.stderr.on('data', (text) => {
    stderr += text;
  });
  const ended = new Promise<{ code: number | null; stderr: string }>((resolve) =>
    child.once('close', (code) => resolve({ code, stderr })),
  );
  return { child, ended };
}

export async function listening(options: Parameters<typeof BaseCluster.listen>[0] = {}, args: string[] = []) {
  const started: ReturnType<typeof startExecutor>[] = [];
  const cluster = await BaseCluster.listen({
    token: TOKEN,
    ...options,
    onListening(url) {
      for (let count = 0; count < (options.executors ?? 1); count++) started.push(startExecutor(url, { args }));
    },
  });
  return { ...(await handles(cluster)), started };
}

export function isRunning(pid: number) {
  try {
    process.kill(pid, 0);
    // In a container nothing may reap an orphan that has exited.
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
