/** The name of a lock or a temporary file identifies its process, so that the next writer can tell if that has died. */
import { createHash } from 'node:crypto';
import { readFile, readlink } from 'node:fs/promises';
import { hostname } from 'node:os';
import { codeOf } from './errors.ts';

export interface Owner {
  /** Identifies the host, boot and pid namespace: equal for processes that can see each other's ids. */
  readonly space: string;
  readonly pid: string;
  /** The start time, which distinguishes a process from a later one with the same id. Empty without /proc. */
  readonly started: string;
}

/** Matches what `tagOf` gives. Its groups are an `Owner`. */
export const OWNER_TAG = String.raw`(?<space>\w+)-(?<pid>\d+)-(?<started>\d*)`;

export const tagOf = ({ space, pid, started }: Owner): string => `${space}-${pid}-${started}`;

const orEmpty = (reading: Promise<string>): Promise<string> => reading.catch(() => '');

async function processStatus(pid: number | string): Promise<{ state: string; started: string }> {
  const line = await orEmpty(readFile(`/proc/${pid}/stat`, 'utf8'));
  const fields = line.slice(line.lastIndexOf(')') + 2).split(' ');
  return { state: fields[0], started: fields[19] ?? '' };
}

async function identify(): Promise<Owner> {
  const boot = await orEmpty(readFile('/proc/sys/kernel/random/boot_id', 'utf8'));
  const namespace = await orEmpty(readlink('/proc/self/ns/pid'));
  return {
    space: createHash('sha256').update([hostname(), boot, namespace].join()).digest('hex').slice(0, 12),
    pid: String(process.pid),
    started: (await processStatus(process.pid)).started,
  };
}

let self: Promise<Owner> | undefined;

export function thisProcess(): Promise<Owner> {
  self ??= identify();
  return self;
}

/** Undefined for a process on another host or in another container, where only its heartbeat can tell. */
export async function isRunning({ space, pid, started }: Owner): Promise<boolean | undefined> {
  if (space !== (await thisProcess()).space) return undefined;
  const status = await processStatus(pid);
  // A killed process lingers as a zombie until its parent waits for it.
  if (status.started) return status.state !== 'Z' && status.started === started;
  try {
    return process.kill(Number(pid), 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}
