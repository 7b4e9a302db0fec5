/**
 * One writer for a folder. Each contender makes an empty file whose name says who it is, and then looks for others:
 * of two that overlap, at least one sees the other. No file is ever shared, so taking over from the dead has no race.
 */
import { createHash, randomUUID } from 'node:crypto';
import { readFile, readlink, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { namesIn, unlessMissing } from './files.ts';

const BEAT_MS = 1000;
const SILENCE_MS = 15_000;
const ATTEMPTS = 4;
const CLAIM = /^\.lock-(?<space>\w+)-(?<pid>\d+)-(?<started>\d*)-\w+-(?<host>.*)$/;

interface Claim {
  /** Equal for processes that can see each other's ids. */
  space: string;
  pid: string;
  /** Tells a process from a later one with its id. Empty where there is no /proc. */
  started: string;
  host: string;
}

export interface FolderLock {
  /** Throws if the lock has passed to another, as it may when this process is suspended for long. */
  confirm(): Promise<void>;
  release(): Promise<void>;
}

const orEmpty = (reading: Promise<string>): Promise<string> => reading.catch(() => '');

async function processStatus(pid: number | string): Promise<{ state: string; started: string }> {
  const line = await orEmpty(readFile(`/proc/${pid}/stat`, 'utf8'));
  const fields = line.slice(line.lastIndexOf(')') + 2).split(' ');
  return { state: fields[0], started: fields[19] ?? '' };
}

async function ownClaim(): Promise<Claim> {
  const boot = await orEmpty(readFile('/proc/sys/kernel/random/boot_id', 'utf8'));
  const namespace = await orEmpty(readlink('/proc/self/ns/pid'));
  return {
    space: createHash('sha256').update([hostname(), boot, namespace].join()).digest('hex').slice(0, 12),
    pid: String(process.pid),
    started: (await processStatus(process.pid)).started,
    host: hostname()
      .replace(/[^\w.-]/g, '_')
      .slice(0, 64),
  };
}

async function isRunning({ pid, started }: Claim): Promise<boolean> {
  const status = await processStatus(pid);
  // A killed process lingers as a zombie until its parent waits for it.
  if (status.started) return status.state !== 'Z' && status.started === started;
  try {
    return process.kill(Number(pid), 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

// A holder on another host or in another container shows life by touching its file. Clocks there may differ, so this
// waits for a change and never compares times.
async function isBeating(path: string, silenceMs: number): Promise<boolean> {
  const touched = async (): Promise<number | undefined> => (await stat(path).catch(unlessMissing))?.mtimeMs;
  const first = await touched();
  for (const deadline = performance.now() + silenceMs; performance.now() < deadline; await sleep(100)) {
    const latest = await touched();
    if (latest !== first || latest === undefined) return latest !== undefined;
  }
  return false;
}

async function liveRival(
  folder: string,
  ownName: string,
  space: string,
  silenceMs: number,
): Promise<Claim | undefined> {
  for (const name of await namesIn(folder)) {
    const claim = CLAIM.exec(name)?.groups as Claim | undefined;
    if (!claim || name === ownName) continue;
    const path = join(folder, name);
    if (await (claim.space === space ? isRunning(claim) : isBeating(path, silenceMs))) return claim;
    await rm(path, { force: true });
  }
  return undefined;
}

async function stake(path: string): Promise<FolderLock> {
  await writeFile(path, '', { flag: 'wx' });
  const touch = (): Promise<void> => utimes(path, new Date(), new Date());
  // A beat that fails has nobody to tell; `confirm` reports the same fault before the next write.
  const beat = setInterval(() => touch().catch(() => {}), BEAT_MS).unref();
  return {
    async confirm() {
      if (await stat(path).catch(unlessMissing)) return;
      throw new Error(`This fit's lock ${path} is gone: the folder was removed, or another fit has taken it over.`);
    },
    async release() {
      clearInterval(beat);
      await rm(path, { force: true });
    },
  };
}

/** Refuses if a live process holds the folder. A holder elsewhere counts as dead after `silenceMs` without a beat. */
export async function lockFolder(folder: string, silenceMs = SILENCE_MS): Promise<FolderLock> {
  const { space, pid, started, host } = await ownClaim();
  for (let attempt = 1; ; attempt++) {
    const name = `.lock-${space}-${pid}-${started}-${randomUUID().slice(0, 8)}-${host}`;
    const lock = await stake(join(folder, name));
    const rival = await liveRival(folder, name, space, silenceMs).catch(async (error) => {
      await lock.release();
      throw error;
    });
    if (!rival) return lock;
    await lock.release();
    if (attempt === ATTEMPTS) {
      throw new Error(
        `Another fit (process ${rival.pid} on ${rival.host}) is writing to ${folder}. ` +
          'Wait for it to end, or give this one a modelDir of its own.',
      );
    }
    // Two that start together may each see the other; after a random pause, one is first.
    await sleep(Math.random() * 30 * attempt);
  }
}
