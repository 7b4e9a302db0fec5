/**
 * S3 cannot rename a folder. So the new files are staged under hidden names, and an empty marker object commits them.
 * Then they are copied to their final names, the old files are deleted, and the marker is deleted. While the marker
 * exists, a listing returns the staged files, and the next writer finishes what a kill interrupted.
 */
import { randomUUID } from 'node:crypto';
import { concurrently } from '../concurrently.ts';
import { ChangedFileError } from '../errors.ts';
import { type LockKind, lockIn } from '../lock.ts';
import type { FolderContent, Store } from '../store.ts';
import { type ListedObject, list, pathIn, type Selection } from './list.ts';
import { heldAt } from './read.ts';
import { copy, removeObject, replaceFile } from './write.ts';

/** The prefix of every object that a replacement keeps in the folder, including its lock. */
const OWN = '.shardfit-';
const MARKER = `${OWN}committed-`;
const STAGING = `${OWN}staged-`;
/** Keeps a staged file out of the globs of programs that do not skip hidden folders. */
const STAGED_ENDING = '.staged';
const FILES_AT_ONCE = 8;
const RELISTINGS = 5;

const LOCK: LockKind = {
  prefix: 'shardfit-export-lock',
  holder: 'export',
  attempts: 4,
  advice: 'Wait for it to end, or write to another folder.',
};

export async function replaceFolder(store: Store, folder: string, files: FolderContent): Promise<void> {
  const lock = await lockIn(store, folder, LOCK);
  const settle = (): Promise<void> => lock.confirm().then(() => finishReplacement(folder));
  try {
    await settle();
    const id = randomUUID();
    await concurrently(
      files,
      ([name, content]) => replaceFile(pathIn(folder, `${STAGING}${id}/${name}${STAGED_ENDING}`), content),
      FILES_AT_ONCE,
    );
    await lock.confirm();
    await replaceFile(pathIn(folder, MARKER + id), '');
    await settle();
  } catch (error) {
    // Frees the staged files, whether the error came before or after the commit.
    await settle().catch(() => {});
    throw error;
  } finally {
    await lock.release();
  }
}

async function committedIn(folder: string): Promise<string | undefined> {
  return (await list(folder, { startingWith: MARKER })).objects[0]?.below.slice(MARKER.length);
}

/** `below` is each file's final name, and `path` is where it is staged. */
async function stagedFiles(folder: string, id: string): Promise<(ListedObject & { path: string })[]> {
  const staging = pathIn(folder, STAGING + id);
  const { objects } = await list(staging, { recursive: true });
  return objects.map((object) => ({
    ...object,
    below: object.below.slice(0, -STAGED_ENDING.length),
    path: pathIn(staging, object.below),
  }));
}

async function finishReplacement(folder: string): Promise<void> {
  const removeAll = (objects: readonly ListedObject[]): Promise<unknown> =>
    concurrently(objects, ({ below }) => removeObject(pathIn(folder, below)));
  const id = await committedIn(folder);
  if (id !== undefined) {
    const { objects: earlier } = await list(folder, { recursive: true });
    const staged = await stagedFiles(folder, id);
    await concurrently(staged, ({ path, below }) => copy(path, pathIn(folder, below)));
    const kept = new Set(staged.map(({ below }) => below));
    await removeAll(earlier.filter(({ below }) => !kept.has(below) && !below.startsWith(OWN)));
    await removeObject(pathIn(folder, MARKER + id));
  }
  await removeAll((await list(folder, { recursive: true, startingWith: STAGING })).objects);
}

/** The files as they were before a replacement or as they are after it, and never a mixture. */
export async function committedObjects(folder: string, selection: Selection): Promise<ListedObject[]> {
  for (let attempt = 0; attempt < RELISTINGS; attempt++) {
    const id = await committedIn(folder);
    const files =
      id === undefined ? await filesInPlace(folder, selection) : await filesCommitted(folder, id, selection);
    if (id === (await committedIn(folder))) return files;
  }
  throw new ChangedFileError(folder);
}

async function filesCommitted(folder: string, id: string, selection: Selection): Promise<ListedObject[]> {
  const { recursive, startingWith = '' } = selection;
  return (await stagedFiles(folder, id))
    .filter(({ below }) => below.startsWith(startingWith) && (recursive || !below.includes('/')))
    .map((file) => ({ below: file.below, ...heldAt(file.path, file) }));
}

async function filesInPlace(folder: string, selection: Selection): Promise<ListedObject[]> {
  const { objects, subfolders } = await list(folder, selection);
  // Consoles and Hadoop mark a folder with an empty object: `name/`, `name_$folder$` or just `name`.
  const folders = new Set([...subfolders, ...objects.flatMap(({ below }) => foldersAbove(below))]);
  let files = objects.filter(
    ({ below, size }) => size > 0 || !(/(^|\/|_\$folder\$)$/.test(below) || folders.has(below)),
  );
  for (const { below } of objects.filter((object) => object.below.includes(`/${MARKER}`))) {
    const inner = below.slice(0, below.lastIndexOf(`/${MARKER}`) + 1);
    const committed = await committedObjects(pathIn(folder, inner), { recursive: true });
    files = [
      ...files.filter((file) => !file.below.startsWith(inner)),
      ...committed.map((file) => ({ ...file, below: inner + file.below })),
    ];
  }
  return files;
}

const foldersAbove = (key: string): string[] => [...key.matchAll(/\//g)].map(({ index }) => key.slice(0, index));
