/** The local disk. A write goes to a temporary name, is synced, and is then renamed. */

import { appendFileSync, existsSync, statSync, truncateSync } from 'node:fs';
import { open, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ChangedFileError, codeOf, isMissing, writeFailure, writingTo } from '../errors.ts';
import type { Log, OpenFile, PathInfo, Store, Version } from '../store.ts';
import { keepTouching, makeFolder, namesIn, statOf, syncFolder, withHandle } from './disk.ts';
import { move, remove, replaceFile, replaceFolder, stage } from './files.ts';

/** The most that one system call reads. */
const READ_BYTES = 2 ** 30;

const isAbsent = (error: unknown): boolean => isMissing(error) || codeOf(error) === 'ENOTDIR';

async function entryAt(path: string): Promise<PathInfo | undefined> {
  const found = await stat(path, { bigint: true }).catch((error: unknown) => {
    if (!isAbsent(error)) throw error;
  });
  if (!found) return undefined;
  const kind = found.isFile() ? 'file' : found.isDirectory() ? 'folder' : 'device';
  // Copying tools restore the modification time, but can set neither the inode nor the change time.
  return { kind, size: Number(found.size), stamp: `${found.ino} ${found.mtimeNs} ${found.ctimeNs}` };
}

async function readIfPresent(path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (cause) {
    if (isAbsent(cause)) return undefined;
    const message = `${path} cannot be read (${(cause as Error).message}).`;
    throw Object.assign(new Error(message, { cause }), { code: codeOf(cause) });
  }
}

/** A disk keeps no versions, and a file may change in place. To detect that, callers compare stamps after reading. */
async function openFile(path: string, version?: Version): Promise<OpenFile> {
  const handle = await open(path);
  return {
    size: (version ?? (await handle.stat())).size,
    async readInto(target, start) {
      for (let filled = 0; filled < target.length; ) {
        const length = Math.min(target.length - filled, READ_BYTES);
        const { bytesRead } = await handle.read(target, filled, length, start + filled);
        if (bytesRead === 0) throw new ChangedFileError(path);
        filled += bytesRead;
      }
    },
    close: () => handle.close(),
  };
}

/** A failed append is rolled back, so only a kill can leave a partial record. */
async function openLog(path: string, keptBytes?: number): Promise<Log> {
  await writingTo(path, async () => {
    await makeFolder(dirname(path));
    if (keptBytes !== undefined) truncateSync(path, keptBytes);
  });
  let isSynced = true;
  return {
    append(record) {
      try {
        appendWhole(path, record);
      } catch (error) {
        throw writeFailure(path, error);
      }
      isSynced = false;
    },
    async sync() {
      if (isSynced) return;
      isSynced = true;
      await writingTo(path, async () => {
        await withHandle(await open(path, 'r+'), (file) => file.sync());
        await syncFolder(dirname(path));
      });
    },
  };
}

function appendWhole(path: string, record: string | Uint8Array): void {
  const length = statSync(path, { throwIfNoEntry: false })?.size;
  try {
    appendFileSync(path, record);
  } catch (error) {
    if (existsSync(path)) truncateSync(path, length);
    throw error;
  }
}

const revoke = (path: string): Promise<void> => rm(path, { force: true });

async function claim(path: string): Promise<() => Promise<void>> {
  await makeFolder(dirname(path));
  await writeFile(path, '', { flag: 'wx' });
  const stopTouching = keepTouching(path);
  return () => {
    stopTouching();
    return revoke(path);
  };
}

export const localStore: Store = {
  stat: entryAt,
  namesIn,
  readIfPresent,
  open: openFile,
  replaceFile,
  replaceFolder,
  stage,
  move,
  remove,
  openLog,
  claim,
  heartbeatOf: async (path) => (await statOf(path))?.mtimeMs.toString(),
  revoke,
};
