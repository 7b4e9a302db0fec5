/**
 * S3 and compatible stores. Relies on what AWS guarantees: an object is replaced atomically, and reads and listings
 * show every completed write. Needs neither conditional writes nor a versioned bucket.
 */

import { randomUUID } from 'node:crypto';
import { basename } from 'node:path/posix';
import { dirname, join } from '../paths.ts';
import type { Log, Store } from '../store.ts';
import { replaceFolder } from './folders.ts';
import { namesIn } from './list.ts';
import { open, readIfPresent, stat, versionOf } from './read.ts';
import { move, remove, removeObject, replaceFile } from './write.ts';

/** Slower than on a disk, as each request costs money. Five heartbeats still fit within the lock's timeout. */
const BEAT_MS = 3000;

const heartbeatPathOf = (path: string): string => join(dirname(path), `.shardfit-pulse${basename(path)}`);

/**
 * An object cannot be touched, only written again, which would restore a claim that another process has revoked. So the
 * claim is written once, and its heartbeat is a second object.
 */
async function claim(path: string): Promise<() => Promise<void>> {
  await replaceFile(path, '');
  const beats = new Set<Promise<void>>();
  const timer = setInterval(() => {
    // A failed heartbeat is ignored: the owner gets the same error when it next confirms its lock.
    const beat = replaceFile(heartbeatPathOf(path), randomUUID()).catch(() => {});
    beats.add(beat);
    void beat.then(() => beats.delete(beat));
  }, BEAT_MS).unref();
  return async () => {
    clearInterval(timer);
    await Promise.all(beats);
    await revoke(path);
  };
}

async function heartbeatOf(path: string): Promise<string | undefined> {
  const [claimed, heartbeat] = await Promise.all([versionOf(path), versionOf(heartbeatPathOf(path))]);
  return claimed && (heartbeat?.stamp ?? '');
}

/** Removes the claim last, so that after a kill the next writer still finds it, and removes both objects. */
async function revoke(path: string): Promise<void> {
  await removeObject(heartbeatPathOf(path));
  await removeObject(path);
}

const MIN_DELAY_MS = 5000;
/** Limits the upload rate: a longer log is uploaded less often. */
const BYTES_PER_MS = 200;

/** S3 cannot append, so the log stays in memory and is uploaded whole, some time after each change. */
async function openLog(path: string, keptBytes?: number): Promise<Log> {
  let bytes = (await readIfPresent(path))?.subarray(0, keptBytes) ?? Buffer.alloc(0);
  let [length, stored] = [bytes.length, bytes.length];
  let timer: NodeJS.Timeout | undefined;
  let uploading = Promise.resolve();

  const sync = (): Promise<void> => {
    clearTimeout(timer);
    timer = undefined;
    // Uploads are serialised, or a shorter version could overwrite a longer one.
    const uploaded = uploading.then(async () => {
      const upTo = length;
      if (upTo > stored) await replaceFile(path, bytes.subarray(0, upTo));
      stored = upTo;
    });
    uploading = uploaded.catch(() => {});
    return uploaded;
  };

  const append = (record: string | Uint8Array): void => {
    const added = typeof record === 'string' ? Buffer.from(record) : record;
    if (length + added.length > bytes.length) bytes = Buffer.concat([bytes], 2 * (length + added.length));
    bytes.set(added, length);
    length += added.length;
    // A failed upload loses nothing: the next includes its records, and the caller's own `sync` reports any error.
    timer ??= setTimeout(() => sync().catch(() => {}), Math.max(MIN_DELAY_MS, length / BYTES_PER_MS)).unref();
  };

  return { append, sync };
}

export const s3Store: Store = {
  stat,
  namesIn,
  readIfPresent,
  open,
  replaceFile,
  replaceFolder: (path, files) => replaceFolder(s3Store, path, files),
  async stage(folder, subfolder, files) {
    for (const [name, content] of files) await replaceFile(join(folder, subfolder, name), content);
  },
  move,
  remove,
  openLog,
  claim,
  heartbeatOf,
  revoke,
};
