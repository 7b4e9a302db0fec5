import type { Log } from '../store.ts';
import { readIfPresent } from './read.ts';
import { replaceFile } from './write.ts';

const LEAST_DELAY_MS = 5000;
/** Limits the upload rate: a longer log is uploaded less often. */
const BYTES_PER_MS = 200;

/** S3 cannot append, so the log stays in memory and is uploaded whole, some time after each change. */
export async function openLog(path: string, keptBytes?: number): Promise<Log> {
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
    timer ??= setTimeout(() => sync().catch(() => {}), Math.max(LEAST_DELAY_MS, length / BYTES_PER_MS)).unref();
  };

  return { append, sync };
}
