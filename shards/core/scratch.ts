import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { writeFailure } from '../../src/storage/index.ts';

const PREFIX = `shardfit-scratch-${hostname()}-`;

let folder: { readonly path: string; readonly owner: number } | undefined;

/**
 * A private folder of this process, removed when it exits. If a cleaner of temporary files has deleted the folder, a
 * new one is created under a new name, since anyone could have claimed the old name meanwhile.
 */
export function scratchFolder(): string {
  if (folder !== undefined && statSync(folder.path, { throwIfNoEntry: false })?.uid === folder.owner)
    return folder.path;
  const path = makeFolder();
  if (folder === undefined) process.once('exit', () => rmSync(folder?.path ?? path, { recursive: true, force: true }));
  folder = { path, owner: statSync(path).uid };
  return path;
}

let pathCount = 0;

/** An unused path within `scratchFolder()`. */
export function scratchPath(): string {
  return join(scratchFolder(), `file-${pathCount++}`);
}

/** A new, empty folder within `scratchFolder()`. */
export function scratchSubfolder(): string {
  const parent = scratchFolder();
  try {
    return mkdtempSync(join(parent, 'folder-'));
  } catch (error) {
    throw scratchFailure(parent, error);
  }
}

function makeFolder(): string {
  try {
    // A TMPDIR that is missing on first use is the user's mistake. Later, it means that a cleaner deleted it.
    if (folder !== undefined) mkdirSync(tmpdir(), { recursive: true });
    removeAbandoned();
    return mkdtempSync(join(tmpdir(), `${PREFIX}${process.pid}-`));
  } catch (error) {
    throw scratchFailure(tmpdir(), error);
  }
}

/** Adds the path, and how to choose another, to a system call's error. Other errors are returned unchanged. */
export function scratchFailure(path: string, error: unknown, advice = ''): Error {
  const failure = writeFailure(`Temporary data in ${path}`, error);
  if (failure !== error) failure.message += ` Point TMPDIR at a folder that has room and can be written.${advice}`;
  return failure;
}

/** A killed process cannot clean up, so the next one on its host does. */
function removeAbandoned(): void {
  for (const name of readdirSync(tmpdir())) {
    const owner = name.startsWith(PREFIX) ? /^(\d+)-\w{6}$/.exec(name.slice(PREFIX.length)) : null;
    if (owner === null || isRunning(Number(owner[1]))) continue;
    try {
      rmSync(join(tmpdir(), name), { recursive: true, force: true });
    } catch {
      // It belongs to another user.
    }
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}
