/** An executor reads a file in place if it can see it, or else from a sparse copy of the parts that it needs. */
import { constants } from 'node:fs';
import { access, open, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { concurrently } from '../../../src/storage/index.ts';
import { scratchFailure, scratchFolder } from '../../core/scratch.ts';
import { type Extent, isUnchanged, readExtent, type SourceFile } from './source.ts';

const REQUEST_BYTES = 4 * 2 ** 20;
/** A gap this short takes less time to download than another request takes to start. */
const GAP_BYTES = 2 ** 15;

function copyPath(copy: string): string {
  return join(scratchFolder(), basename(copy));
}

export function localPath(file: SourceFile): string {
  return file.copy === undefined ? file.path : copyPath(file.copy);
}

export function readLocal(extent: Extent, into?: Buffer): Promise<Buffer> {
  return readExtent({ ...extent, file: { ...extent.file, path: localPath(extent.file) } }, into);
}

/** For each file, whether this executor finds the same version at that path. */
export function seeFiles(files: readonly SourceFile[]): Promise<boolean[]> {
  return Promise.all(
    files.map((file) =>
      access(file.path, constants.R_OK).then(
        () => isUnchanged(file),
        () => false,
      ),
    ),
  );
}

/** Bytes are written at their original offsets, so the copy is sparse and is read just like the original. */
export async function receiveBytes(input: { copy: string; position: number; bytes: Uint8Array }): Promise<void> {
  const handle = await open(copyPath(input.copy), constants.O_WRONLY | constants.O_CREAT);
  try {
    for (let done = 0; done < input.bytes.length; ) {
      done += (await handle.write(input.bytes, done, input.bytes.length - done, input.position + done)).bytesWritten;
    }
  } catch (error) {
    throw scratchFailure(copyPath(input.copy), error);
  } finally {
    await handle.close();
  }
}

export async function discardCopies(copies: readonly string[]): Promise<void> {
  await Promise.all(copies.map((copy) => rm(copyPath(copy), { force: true })));
}

/** Downloads extents of remote files into their sparse copies, several at a time. Each file must have `copy` set. */
export async function fetchExtents(extents: readonly Extent[], { signal }: TaskContext): Promise<void> {
  await concurrently(joined(extents).flatMap(split), async (extent) => {
    signal.throwIfAborted();
    await receiveBytes({ copy: extent.file.copy as string, position: extent.start, bytes: await readExtent(extent) });
  });
}

function joined(extents: readonly Extent[]): Extent[] {
  const byCopy = new Map<string | undefined, Extent[]>();
  for (const extent of extents.toSorted((a, b) => a.start - b.start)) {
    const own = byCopy.get(extent.file.copy) ?? [];
    const last = own.at(-1);
    if (!last || extent.start > last.end + GAP_BYTES) own.push(extent);
    else own[own.length - 1] = { ...last, end: Math.max(last.end, extent.end) };
    byCopy.set(extent.file.copy, own);
  }
  return [...byCopy.values()].flat();
}

/** An empty extent is kept, so that its copy is still created. */
function split({ file, start, end }: Extent): Extent[] {
  return Array.from({ length: Math.ceil((end - start) / REQUEST_BYTES) || 1 }, (_, index) => {
    const from = start + index * REQUEST_BYTES;
    return { file, start: from, end: Math.min(end, from + REQUEST_BYTES) };
  });
}
