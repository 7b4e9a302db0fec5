import { ChangedFileError, open, stat, type Version } from '../../../src/storage/index.ts';

/** A file as it was when a read began. Plain data. */
export interface SourceFile extends Version {
  /** The path as the user gave it, for messages. */
  readonly name: string;
  readonly path: string;
  /** If an executor cannot read the file in place, the name of its sparse copy. */
  readonly copy?: string;
}

/** The bytes of a file from `start` up to `end`. */
export interface Extent {
  readonly file: SourceFile;
  readonly start: number;
  readonly end: number;
}

export async function sourceFile(name: string, path: string): Promise<SourceFile> {
  const entry = await stat(path);
  if (!entry) throw new ChangedFileError(name);
  return { name, path, size: entry.size, stamp: entry.stamp };
}

export function wholeFile(file: SourceFile): Extent {
  return { file, start: 0, end: file.size };
}

export function extentBytes(extents: readonly Extent[]): number {
  return extents.reduce((sum, { start, end }) => sum + end - start, 0);
}

export async function isUnchanged(file: SourceFile): Promise<boolean> {
  const now = await sourceFile(file.name, file.path).catch(() => undefined);
  return now?.size === file.size && now.stamp === file.stamp;
}

/** Reads into the start of `into` when that is large enough. */
export async function readExtent({ file, start, end }: Extent, into?: Buffer): Promise<Buffer> {
  const bytes =
    into && into.length >= end - start ? into.subarray(0, end - start) : Buffer.allocUnsafeSlow(end - start);
  const handle = await open(file.path, file);
  try {
    await handle.readInto(bytes, start);
    return bytes;
  } catch (error) {
    throw error instanceof ChangedFileError ? new ChangedFileError(file.name) : error;
  } finally {
    await handle.close();
  }
}
