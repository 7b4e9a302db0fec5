import { constants } from 'node:os';

const REASONS: Readonly<Record<string, string>> = {
  ENOSPC: 'the disk is full',
  EDQUOT: 'the disk quota is used up',
  EFBIG: 'the file would pass the size limit of this process or file system',
  EROFS: 'the file system is read-only',
  EACCES: 'there is no permission to write there',
  EPERM: 'the system does not permit it',
  ENOTDIR: 'part of the path is a file, where a folder is needed',
  EISDIR: 'it is a folder',
  ENAMETOOLONG: 'the name is too long',
  EBUSY: 'it is in use, or a mount point',
  EIO: 'the device failed',
};

export const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? '';

export const isMissing = (error: unknown): boolean => codeOf(error) === 'ENOENT';

export function missingFile(path: string): Error {
  return Object.assign(new Error(`${path} does not exist (ENOENT).`), { code: 'ENOENT', path });
}

export class ChangedFileError extends Error {
  override readonly name = 'ChangedFileError';

  constructor(path: string) {
    super(`${path} has been changed or removed since it was opened, so its rows may differ. Read it again.`);
  }
}

/** A rejection handler that returns undefined for a missing file. */
export function unlessMissing(error: unknown): undefined {
  if (!isMissing(error)) throw error;
}

/**
 * Rewords a system call's error to name the path that the user knows, not a descriptor or a temporary name. The `code`
 * is kept. Any other error is returned unchanged.
 */
export function writeFailure(path: string, error: unknown): Error {
  const cause = error as NodeJS.ErrnoException;
  if (!cause?.syscall) return cause;
  // Node 20 has no name for EDQUOT.
  const code = cause.errno === -constants.errno.EDQUOT ? 'EDQUOT' : codeOf(cause);
  const reason = code in REASONS ? `${REASONS[code]} (${code})` : cause.message;
  return Object.assign(new Error(`${path} could not be written: ${reason}.`, { cause }), { code, path });
}

export async function writingTo<Result>(path: string, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    throw writeFailure(path, error);
  }
}
