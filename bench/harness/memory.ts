import { readdirSync, readFileSync } from 'node:fs';

function childrenOf(pid: number): number[] {
  return readdirSync(`/proc/${pid}/task`).flatMap((thread) =>
    readFileSync(`/proc/${pid}/task/${thread}/children`, 'utf8').split(' ').filter(Boolean).map(Number),
  );
}

/** Resident megabytes of one process: now (`VmRSS`) or at their highest (`VmHWM`). Linux only. */
export function residentMegabytes(pid: number, field: 'VmRSS' | 'VmHWM'): number {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1] ?? 0) / 1024;
}

/** The sum of the peaks of a process and its descendants, which counts a shared library once for each. */
export function peakMegabytes(pid: number): number {
  return childrenOf(pid).reduce((total, child) => total + peakMegabytes(child), residentMegabytes(pid, 'VmHWM'));
}
