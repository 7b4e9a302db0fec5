/** Lists files for readers. Kept apart from the stores because it imports packages, which a predictor must not load. */
import { sep } from 'node:path';
import { glob, isDynamicPattern } from 'tinyglobby';
import { concurrently } from './concurrently.ts';
import { ChangedFileError } from './errors.ts';
import { isRemote, join } from './paths.ts';
import type { FoundFile } from './store.ts';
import { stat } from './stores.ts';

export const isGlob = (path: string): boolean => isDynamicPattern(path.replaceAll(sep, '/'));

/** Unsorted. A wildcard matches no name that starts with a dot. */
export async function filesMatching(pattern: string): Promise<FoundFile[]> {
  if (isRemote(pattern)) return (await import('./s3/find.ts')).objectsMatching(pattern);
  return withVersions(await glob(pattern.replaceAll(sep, '/'), { absolute: true, expandDirectories: false }));
}

/** Unsorted, and without names that start with a dot. `below` is the path relative to the folder, with `/`. */
export async function filesIn(folder: string, recursive: boolean): Promise<(FoundFile & { below: string })[]> {
  if (isRemote(folder)) {
    const objects = await (await import('./s3/find.ts')).objectsIn(folder, { recursive });
    return objects.filter(({ below }) => !/(^|\/)\./.test(below));
  }
  const names = await glob(recursive ? '**' : '*', { cwd: folder });
  const belowOf = new Map(names.map((name) => [join(folder, name), name]));
  return (await withVersions([...belowOf.keys()])).map((file) => ({
    ...file,
    below: belowOf.get(file.path) as string,
  }));
}

async function withVersions(paths: readonly string[]): Promise<FoundFile[]> {
  return concurrently(paths, async (path) => {
    const entry = await stat(path);
    if (!entry) throw new ChangedFileError(path);
    return { path, size: entry.size, stamp: entry.stamp };
  });
}
