import { randomUUID } from 'node:crypto';
import { lstat, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { isRunning, OWNER_TAG, type Owner, tagOf, thisProcess } from '../owner.ts';
import { keepTouching, namesIn } from './disk.ts';

const NAME = new RegExp(String.raw`^\.shardfit-${OWNER_TAG}-\w{8}\.tmp$`);
/** The temporary files of release 0.1, whose names identify no owner. */
const UNOWNED_NAME = /^\..+\.[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\.tmp$|^\.checkpoint\.partial$/;
/** Far longer than a busy writer's heartbeat can lag, or than clocks can differ. */
const ABANDONED_AFTER_MS = 3_600_000;

/** In the target's folder, because a rename cannot cross file systems. Hidden, so that no reader picks it up. */
async function freshPath(folder: string): Promise<string> {
  return join(folder, `.shardfit-${tagOf(await thisProcess())}-${randomUUID().slice(0, 8)}.tmp`);
}

const discard = (path: string): Promise<void> => rm(path, { recursive: true, force: true });

/** Calls `use` with an unused path in the folder, then removes it. First removes the leftovers of dead writers. */
export async function withTemporary(folder: string, use: (path: string) => Promise<void>): Promise<void> {
  await removeAbandoned(folder);
  const path = await freshPath(folder);
  const stopTouching = keepTouching(path);
  try {
    await use(path);
  } finally {
    stopTouching();
    // A failure here must not hide the outcome, and a later write tries again.
    await discard(path).catch(() => {});
  }
}

/** Errors are ignored: a file that cannot be listed or removed, such as another user's, must not fail a write. */
async function removeAbandoned(folder: string): Promise<void> {
  for (const name of await namesIn(folder).catch(() => [])) {
    const owner = NAME.exec(name)?.groups as Owner | undefined;
    if (owner || UNOWNED_NAME.test(name)) await removeIfAbandoned(folder, name, owner).catch(() => {});
  }
}

async function removeIfAbandoned(folder: string, name: string, owner: Owner | undefined): Promise<void> {
  const path = join(folder, name);
  const isAlive = (owner && (await isRunning(owner))) ?? Date.now() - (await lstat(path)).mtimeMs < ABANDONED_AFTER_MS;
  if (isAlive) return;
  // Renamed first, so that a suspended owner that resumes cannot publish a half-removed folder.
  const taken = await freshPath(folder);
  await rename(path, taken).then(
    () => discard(taken),
    // A full disk may have no room for the new name.
    () => discard(path),
  );
}
