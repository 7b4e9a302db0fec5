import { randomUUID } from 'node:crypto';
import { chmod, chown, lstat, mkdir, realpath, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { unlessMissing, writingTo } from '../errors.ts';
import { isRunning, OWNER_TAG, type Owner, tagOf, thisProcess } from '../owner.ts';
import type { Content, FolderContent, NamedContent } from '../store.ts';
import { copyAccess, keepTouching, makeFolder, namesIn, renameSynced, statOf, syncFolder, writeNew } from './disk.ts';
import { swapPaths } from './swap.ts';

const TEMPORARY_NAME = new RegExp(String.raw`^\.shardfit-${OWNER_TAG}-\w{8}\.tmp$`);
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
async function withTemporary(folder: string, use: (path: string) => Promise<void>): Promise<void> {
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
    const owner = TEMPORARY_NAME.exec(name)?.groups as Owner | undefined;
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

/** Resolves symbolic links, so that a write replaces the target and keeps the link. */
async function followed(path: string): Promise<string> {
  return (await realpath(path).catch(unlessMissing)) ?? resolve(path);
}

export function replaceFile(path: string, content: Content): Promise<void> {
  return writingTo(path, async () => {
    const existing = await statOf(path);
    // A pipe or a device, such as /dev/stdout, must not be replaced by a file. A folder fails here too.
    if (existing && !existing.isFile()) return writeFile(path, content);
    const target = await followed(path);
    await makeFolder(dirname(target));
    await withTemporary(dirname(target), async (temporary) => {
      await writeNew(temporary, content, existing);
      await renameSynced(temporary, target);
    });
  });
}

export function replaceFolder(path: string, files: FolderContent): Promise<void> {
  return writingTo(path, async () => {
    const target = await followed(path);
    await makeFolder(dirname(target));
    await withTemporary(dirname(target), async (temporary) => {
      await mkdir(temporary);
      const existing = await statOf(target);
      if (existing) {
        await copyAccess(existing, {
          chown: (uid, gid) => chown(temporary, uid, gid),
          chmod: (mode) => chmod(temporary, mode),
        });
      }
      await fill(temporary, files, writeNew);
      if (existing && (await swapPaths(temporary, target))) await syncFolder(dirname(target));
      else await replaceInTwoSteps(temporary, target, existing !== undefined);
    });
  });
}

async function fill(
  folder: string,
  files: FolderContent,
  write: (path: string, content: Content) => Promise<void>,
): Promise<void> {
  const filled = new Set([folder]);
  for await (const [name, content] of files) {
    const path = join(folder, name);
    if (!filled.has(dirname(path))) await makeFolder(dirname(path));
    filled.add(dirname(path));
    await write(path, content);
  }
  for (const each of filled) await syncFolder(each);
}

/** Each file gets the permissions of the file that it will replace, and errors name that file. */
export function stage(folder: string, subfolder: string, files: readonly NamedContent[]): Promise<void> {
  return withTemporary(folder, async (temporary) => {
    await mkdir(temporary);
    await fill(temporary, files, (path, content) => {
      const target = join(folder, basename(path));
      return writingTo(target, async () => {
        const existing = await statOf(target);
        if (existing?.isDirectory()) throw new Error(`${target} is a folder, where a file belongs. Move it away.`);
        await writeNew(path, content, existing);
      });
    });
    await renameSynced(temporary, join(folder, subfolder));
  });
}

/** A kill between the two renames leaves the old folder under a visible name, until a new one is in place. */
async function replaceInTwoSteps(temporary: string, target: string, exists: boolean): Promise<void> {
  const aside = `${target}.shardfit-old`;
  if (exists) {
    await discard(aside);
    await rename(target, aside);
  }
  await rename(temporary, target).catch(async (error: unknown) => {
    if (exists) await rename(aside, target);
    throw error;
  });
  await syncFolder(dirname(target));
  // Once it has the temporary name, the old folder is removed by the caller, or by the next writer after a kill.
  if (await statOf(aside).catch(() => undefined)) await renameSynced(aside, temporary).catch(unlessMissing);
}

export function move(from: string, to: string): Promise<void> {
  return writingTo(to, async () => {
    await makeFolder(dirname(to));
    await renameSynced(from, to);
  });
}

export function remove(path: string): Promise<void> {
  return writingTo(path, () => discard(path));
}
