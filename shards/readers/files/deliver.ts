import { randomUUID } from 'node:crypto';
import type { CallOptions, Driver } from '../../../src/cluster/contract.ts';
import { ChangedFileError, isRemote } from '../../../src/storage/index.ts';
import type * as readerTasks from '../tasks.ts';
import { type Extent, isUnchanged, readExtent, type SourceFile } from './source.ts';
import { restored } from './unpack.ts';

const MESSAGE_BYTES = 4 * 2 ** 20;

export interface Destination {
  readonly driver: Driver;
  readonly executorId: number;
  readonly options: CallOptions;
}

/**
 * Runs `use` with extents that the executor can read. The driver sends those of local files that the executor cannot
 * see, and the executor downloads those of remote files. Throws if a file has changed since it was listed, since a
 * rebuilt partition would then have different rows.
 */
export async function deliver<Part extends Extent, Result>(
  { driver, executorId, options }: Destination,
  listed: readonly Part[],
  use: (reachable: Part[]) => Promise<Result>,
): Promise<Result> {
  const tasks = driver.tasks<typeof readerTasks>('readers');
  const extents = await Promise.all(listed.map(async (extent) => ({ ...extent, file: await restored(extent.file) })));
  const files = [...new Set(extents.map(({ file }) => file))];
  // A remote file needs no checks, since each request names the version that was listed.
  const local = files.filter(({ path }) => !isRemote(path));
  const [seen] = await Promise.all([tasks.call(executorId, 'seeFiles', local), requireUnchanged(local)]);
  const inPlace = new Set(local.filter((_, index) => seen[index]));
  const copies = new Map(files.filter((file) => !inPlace.has(file)).map((file) => [file, randomUUID()]));
  const reachable = extents.map((extent) => ({ ...extent, file: { ...extent.file, copy: copies.get(extent.file) } }));
  try {
    const remote = reachable
      .filter(({ file }) => isRemote(file.path))
      .map(({ file, start, end }) => ({ file, start, end }));
    if (remote.length > 0) await tasks.call(executorId, 'fetchExtents', remote, { signal: options.signal });
    for (const { file, start, end } of extents) {
      const copy = copies.get(file);
      if (copy === undefined || isRemote(file.path)) continue;
      for (let position = start; position === start || position < end; position += MESSAGE_BYTES) {
        const bytes = await readExtent({ file, start: position, end: Math.min(end, position + MESSAGE_BYTES) });
        await tasks.call(executorId, 'receiveBytes', { copy, position, bytes }, { signal: options.signal });
      }
    }
    // If a file changed during the read, that error replaces any other, since it is the likely cause.
    return await use(reachable).finally(() => requireUnchanged(local));
  } finally {
    if (copies.size > 0 && driver.isAlive(executorId))
      await tasks.call(executorId, 'discardCopies', [...copies.values()]);
  }
}

async function requireUnchanged(files: readonly SourceFile[]): Promise<void> {
  const changed = (await Promise.all(files.map(isUnchanged))).indexOf(false);
  if (changed >= 0) throw new ChangedFileError(files[changed].name);
}
