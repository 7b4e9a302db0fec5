import { randomUUID } from 'node:crypto';
import type { CallOptions, Driver } from '../../../src/cluster/contract.ts';
import type * as accessTasks from './access.ts';
import { changedFile, type Extent, isUnchanged, readExtent, type SourceFile } from './source.ts';

const MESSAGE_BYTES = 4 * 2 ** 20;

export interface Site {
  readonly driver: Driver;
  readonly executorId: number;
  readonly options: CallOptions;
}

/**
 * Runs `use` with extents that the executor can read, streaming those of files that it cannot see.
 * Refuses a file that has changed since it was listed, which would otherwise rebuild a partition with other rows.
 */
export async function deliver<Part extends Extent, Result>(
  { driver, executorId, options }: Site,
  extents: readonly Part[],
  use: (reachable: Part[]) => Promise<Result>,
): Promise<Result> {
  const tasks = driver.tasks<Pick<typeof accessTasks, 'seeFiles' | 'receiveBytes' | 'discardCopies'>>('readers');
  const files = [...new Set(extents.map(({ file }) => file))];
  const [seen] = await Promise.all([tasks.call(executorId, 'seeFiles', files), requireUnchanged(files)]);
  const copies = new Map(files.filter((_, index) => !seen[index]).map((file) => [file, randomUUID()]));
  try {
    for (const { file, start, end } of extents) {
      const copy = copies.get(file);
      if (copy === undefined) continue;
      for (let position = start; position === start || position < end; position += MESSAGE_BYTES) {
        const bytes = await readExtent({ file, start: position, end: Math.min(end, position + MESSAGE_BYTES) });
        await tasks.call(executorId, 'receiveBytes', { copy, position, bytes }, { signal: options.signal });
      }
    }
    const reachable = extents.map((extent) => ({ ...extent, file: { ...extent.file, copy: copies.get(extent.file) } }));
    // A change during the read is also the cause of whatever error the read ran into.
    return await use(reachable).finally(() => requireUnchanged(files));
  } finally {
    if (copies.size > 0 && driver.isAlive(executorId))
      await tasks.call(executorId, 'discardCopies', [...copies.values()]);
  }
}

async function requireUnchanged(files: readonly SourceFile[]): Promise<void> {
  const changed = (await Promise.all(files.map(isUnchanged))).indexOf(false);
  if (changed >= 0) throw changedFile(files[changed]);
}
