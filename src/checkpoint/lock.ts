import { type FolderLock, takeLock } from '../storage/index.ts';

/** Allows one fit in a `modelDir` at a time. Fits are long, so a second one fails instead of waiting. */
export function lockFolder(folder: string, silenceMs?: number): Promise<FolderLock> {
  const advice = 'Wait for it to end, or give this one a modelDir of its own.';
  return takeLock(folder, { prefix: 'lock', holder: 'fit', attempts: 4, advice, silenceMs });
}
