/**
 * An object cannot be touched, only written again, which would restore a claim that another process has revoked. So the
 * claim is written once, and its heartbeat is a second object.
 */
import { randomUUID } from 'node:crypto';
import { basename } from 'node:path/posix';
import { dirname, join } from '../paths.ts';
import { versionOf } from './read.ts';
import { removeObject, replaceFile } from './write.ts';

/** Slower than on a disk, as each request costs money. Five heartbeats still fit within the lock's timeout. */
const BEAT_MS = 3000;

const pulsePathOf = (path: string): string => join(dirname(path), `.shardfit-pulse${basename(path)}`);

export async function claim(path: string): Promise<() => Promise<void>> {
  await replaceFile(path, '');
  const beats = new Set<Promise<void>>();
  const timer = setInterval(() => {
    // A failed heartbeat is ignored: the owner gets the same error when it next confirms its lock.
    const beat = replaceFile(pulsePathOf(path), randomUUID()).catch(() => {});
    beats.add(beat);
    void beat.then(() => beats.delete(beat));
  }, BEAT_MS).unref();
  return async () => {
    clearInterval(timer);
    await Promise.all(beats);
    await revoke(path);
  };
}

export async function pulseOf(path: string): Promise<string | undefined> {
  const [claimed, pulse] = await Promise.all([versionOf(path), versionOf(pulsePathOf(path))]);
  return claimed && (pulse?.stamp ?? '');
}

/** Removes the claim last, so that after a kill the next writer still finds it, and removes both objects. */
export async function revoke(path: string): Promise<void> {
  await removeObject(pulsePathOf(path));
  await removeObject(path);
}
