/**
 * All persistent storage, on the local disk or in S3. A write is atomic and durable, or else the earlier content stays
 * and an error names the path and the cause. That holds if the process is killed, and the next write to the same folder
 * removes the leftovers.
 */
export { concurrently } from './concurrently.ts';
export { ChangedFileError, isMissing, writeFailure } from './errors.ts';
export type { FolderLock } from './lock.ts';
export { dirname, isRemote, join, pathOf, resolve } from './paths.ts';
export type { StoredFileSet } from './read-file-set.ts';
export type { FoundFile, Log, OpenFile, Version } from './store.ts';
export {
  exists,
  move,
  namesIn,
  open,
  openLog,
  read,
  readIfPresent,
  remove,
  replaceFile,
  replaceFolder,
  stat,
  takeLock,
} from './stores.ts';
export { writeFileSet } from './write-file-set.ts';
