import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, openSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, vi } from 'vitest';

export const MANAGERS = fileURLToPath(new URL('../../.cache/managers', import.meta.url));

export const eventually = <Result>(check: () => Result) => vi.waitFor(check, { timeout: 120_000, interval: 200 });

/** Splits at spaces, so it suits only fixed commands. */
export function run(command: string, ...more: string[]) {
  const [program, ...args] = command.split(' ');
  return execFileSync(program, [...args, ...more], { encoding: 'utf8', stdio: 'pipe' }).trim();
}

/** A folder and background programs that last as long as the test file. */
export function workspace() {
  const folder = mkdtempSync(join(tmpdir(), 'shardfit-manager-'));
  const children: ChildProcess[] = [];
  afterAll(async () => {
    for (const child of children.reverse()) if (child.kill('SIGKILL')) await once(child, 'exit');
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });
  return {
    folder,
    start(name: string, program: string, args: string[], env = {}) {
      const log = openSync(join(folder, `${name}.log`), 'a');
      const child = spawn(program, args, { stdio: ['ignore', log, log], env: { ...process.env, ...env } });
      children.push(child);
      return child;
    },
    log: (name: string) => readFileSync(join(folder, `${name}.log`), 'utf8'),
  };
}

/** Of the processes in the tests' own namespace. */
export function commandLines() {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      return /^\d+$/.test(pid) ? [readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ')] : [];
    } catch {
      return [];
    }
  });
}

export function tokenOf(executorPid: number) {
  const [, token] = /SHARDFIT_TOKEN=([^\0]+)/.exec(readFileSync(`/proc/${executorPid}/environ`, 'utf8')) ?? [];
  return token;
}

/** Starts a cluster in a driver of its own, and kills that driver once `started` holds. */
export async function killDriverOf(call: string, started: () => unknown) {
  const entry = JSON.stringify(new URL('../../dist/src/cluster/base-cluster.js', import.meta.url));
  const source = `import { BaseCluster as Cluster } from ${entry}; setInterval(() => {}, 1000); await ${call};`;
  const driver = spawn(process.execPath, ['--input-type=module', '--eval', source], { stdio: 'inherit' });
  await eventually(started).finally(() => driver.kill('SIGKILL'));
}
