import { appendFileSync, existsSync, statSync, truncateSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { writeFailure, writingTo } from '../errors.ts';
import type { Log } from '../store.ts';
import { makeFolder, syncFolder, withHandle } from './disk.ts';

/** A failed append is rolled back, so only a kill can leave a partial record. */
export async function openLog(path: string, keptBytes?: number): Promise<Log> {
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
