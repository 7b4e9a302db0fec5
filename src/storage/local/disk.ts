/** The building blocks of an atomic write. Each is synced, and so survives a power cut, when it resolves. */
import type { Stats } from 'node:fs';
import { type FileHandle, mkdir, open, readdir, rename, stat, utimes, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { codeOf, unlessMissing } from '../errors.ts';
import type { Content } from '../store.ts';

const BEAT_MS = 1000;

export async function namesIn(folder: string): Promise<string[]> {
  return (await readdir(folder).catch(unlessMissing)) ?? [];
}

export function statOf(path: string): Promise<Stats | undefined> {
  return stat(path).catch(unlessMissing);
}

/** Node's recursive `mkdir` syncs nothing, and reports a read-only or full disk as ENOENT. */
export async function makeFolder(folder: string): Promise<void> {
  if (await statOf(folder)) return;
  if (dirname(folder) !== folder) await makeFolder(dirname(folder));
  await mkdir(folder).catch((error: unknown) => {
    if (codeOf(error) !== 'EEXIST') throw error;
  });
  await syncFolder(dirname(folder));
}

/** Writes a file that must not exist yet, with the permissions of the one that it is to replace. */
export async function writeNew(path: string, content: Content, replaced?: Stats): Promise<void> {
  await withHandle(await open(path, 'wx', replaced && 0o600), async (file) => {
    // Unlike `write`, `writeFile` continues after a short write, until it has finished or gets an error.
    await writeFile(file, content);
    if (replaced) await copyAccess(replaced, file);
    await file.sync();
  });
}

/** Best effort: only root may change a file's owner, and some file systems have neither owners nor modes. */
export async function copyAccess({ uid, gid, mode }: Stats, to: Pick<FileHandle, 'chown' | 'chmod'>): Promise<void> {
  const unlessRefused = (error: unknown): void => {
    if (!['EPERM', 'EACCES', 'EINVAL', 'ENOSYS', 'ENOTSUP'].includes(codeOf(error))) throw error;
  };
  await to.chown(uid, gid).catch(unlessRefused);
  await to.chmod(mode & 0o7777).catch(unlessRefused);
}

export async function renameSynced(from: string, to: string): Promise<void> {
  await rename(from, to);
  await syncFolder(dirname(to));
}

/** Best effort: Windows and some network file systems cannot sync a folder, and a writable one may be unreadable. */
export async function syncFolder(folder: string): Promise<void> {
  if (process.platform === 'win32') return;
  try {
    await withHandle(await open(folder), (handle) => handle.sync());
  } catch (error) {
    if (!['EINVAL', 'ENOTSUP', 'EACCES'].includes(codeOf(error))) throw error;
  }
}

export async function withHandle(handle: FileHandle, use: (handle: FileHandle) => Promise<void>): Promise<void> {
  try {
    await use(handle);
  } finally {
    await handle.close();
  }
}

/** Updates the file's modification time as a heartbeat. Returns the function that stops it. */
export function keepTouching(path: string): () => void {
  // A failed heartbeat is ignored: the owner gets the same error when it next uses the file.
  const beat = setInterval(() => utimes(path, new Date(), new Date()).catch(() => {}), BEAT_MS).unref();
  return () => clearInterval(beat);
}
