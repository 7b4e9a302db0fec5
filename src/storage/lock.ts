/**
 * A single-writer lock on a folder. Each contender creates an empty file whose name identifies it, then looks for
 * others: of two that overlap, at least one sees the other. No file is shared, so replacing a dead holder has no race.
 */
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { writingTo } from './errors.ts';
import { isRunning, OWNER_TAG, type Owner, tagOf, thisProcess } from './owner.ts';
import { join } from './paths.ts';
import type { Store } from './store.ts';

const SILENCE_MS = 15_000;
const MAX_PAUSE_MS = 1000;

export interface LockKind {
  /** The prefix of the lock files' names. Locks of different kinds do not exclude each other. */
  readonly prefix: string;
  /** Who takes such a lock, in messages. */
  readonly holder: string;
  /** How often to try, with growing pauses, before refusing with `advice`. */
  readonly attempts: number;
  readonly advice: string;
  /** A holder on another host counts as dead after this long without a heartbeat. */
  readonly silenceMs?: number;
}

export interface FolderLock {
  /** Throws if another process has taken the lock over, as may happen when this one is suspended for long. */
  confirm(): Promise<void>;
  release(): Promise<void>;
}

type Claim = Owner & { readonly host: string };

// Clocks on other hosts may differ, so this waits for a change and never compares times.
async function hasHeartbeat(store: Store, path: string, silenceMs: number): Promise<boolean> {
  const first = await store.heartbeatOf(path);
  for (const deadline = performance.now() + silenceMs; performance.now() < deadline; await sleep(100)) {
    const latest = await store.heartbeatOf(path);
    if (latest !== first || latest === undefined) return latest !== undefined;
  }
  return false;
}

async function liveHolder(store: Store, folder: string, ownName: string, kind: LockKind): Promise<Claim | undefined> {
  const pattern = new RegExp(String.raw`^\.${kind.prefix}-${OWNER_TAG}-\w+-(?<host>.*)$`);
  for (const name of await store.namesIn(folder)) {
    const claim = pattern.exec(name)?.groups as Claim | undefined;
    if (!claim || name === ownName) continue;
    const path = join(folder, name);
    if ((await isRunning(claim)) ?? (await hasHeartbeat(store, path, kind.silenceMs ?? SILENCE_MS))) return claim;
    await store.revoke(path);
  }
  return undefined;
}

/** Creates the folder if needed. Throws if a live process still holds the lock after all attempts. */
export function lockIn(store: Store, folder: string, kind: LockKind): Promise<FolderLock> {
  const host = hostname()
    .replace(/[^\w.-]/g, '_')
    .slice(0, 64);
  return writingTo(folder, async () => {
    for (let attempt = 1; ; attempt++) {
      const name = `.${kind.prefix}-${tagOf(await thisProcess())}-${randomUUID().slice(0, 8)}-${host}`;
      const path = join(folder, name);
      const release = await store.claim(path);
      const confirm = async (): Promise<void> => {
        if (await store.stat(path)) return;
        throw new Error(
          `This ${kind.holder}'s lock ${path} is gone: the folder was removed, or another ${kind.holder} has taken it over.`,
        );
      };
      const rival = await liveHolder(store, folder, name, kind).catch(async (error) => {
        await release();
        throw error;
      });
      if (!rival) return { confirm, release };
      await release();
      if (attempt === kind.attempts) {
        throw new Error(
          `Another ${kind.holder} (process ${rival.pid} on ${rival.host}) is writing to ${folder}. ${kind.advice}`,
        );
      }
      // Two contenders that start together may each see the other. A random backoff lets one go first.
      await sleep(Math.random() * Math.min(30 * attempt, MAX_PAUSE_MS));
    }
  });
}
