import { chmod, chown, mkdir, realpath, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { unlessMissing, writingTo } from '../errors.ts';
import type { Content, FolderContent, NamedContent } from '../store.ts';
import { copyAccess, makeFolder, renameIfPresent, renameSynced, statOf, syncFolder, writeNew } from './disk.ts';
import { swapPaths } from './swap.ts';
import { withTemporary } from './temporary.ts';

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
    await rm(aside, { recursive: true, force: true });
    await rename(target, aside);
  }
  await rename(temporary, target).catch(async (error: unknown) => {
    if (exists) await rename(aside, target);
    throw error;
  });
  await syncFolder(dirname(target));
  // Once it has the temporary name, the old folder is removed by the caller, or by the next writer after a kill.
  if (await statOf(aside).catch(() => undefined)) await renameIfPresent(aside, temporary);
}

export function move(from: string, to: string): Promise<void> {
  return writingTo(to, async () => {
    await makeFolder(dirname(to));
    await renameSynced(from, to);
  });
}

export function remove(path: string): Promise<void> {
  return writingTo(path, () => rm(path, { recursive: true, force: true }));
}
