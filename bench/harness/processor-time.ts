import { readdirSync, readFileSync } from 'node:fs';

/** The seconds that each thread of a process has spent on a core. Linux only. */
export function threadTimes(pid: number): number[] {
  return readdirSync(`/proc/${pid}/task`).map(
    (thread) => Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10) / 1e9,
  );
}

export function processTime(pid: number): number {
  return threadTimes(pid).reduce((total, seconds) => total + seconds, 0);
}
