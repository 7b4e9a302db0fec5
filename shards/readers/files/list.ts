import { constants } from 'node:fs';
import { access, readdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { glob, isDynamicPattern } from 'tinyglobby';
import { nearest } from '../../../src/options/nearest.ts';
import { type SourceFile, sourceFile } from './source.ts';

/** A file, a folder or a glob, or a list of them. */
export type Paths = string | URL | readonly (string | URL)[];

export interface Listing {
  /** The endings of the format. A folder that has such files is read without its others. */
  readonly endings: RegExp;
  readonly recursive?: boolean;
}

/** Markers such as `_SUCCESS`, and what editors and file managers leave behind. */
const HIDDEN = /^([._]|~\$)/;

export function pathList(subject: string, paths: Paths): string[] {
  const given = [paths].flat().map((path) => (path instanceof URL ? fileURLToPath(path) : path));
  if (given.length === 0 || given.some((path) => typeof path !== 'string' || path === '')) {
    throw new TypeError(`${subject}: the first argument must be a file, a folder, a glob or a list of them.`);
  }
  return given;
}

/** The files that `paths` stand for, each once, in name order. */
export async function listFiles(subject: string, paths: Paths, listing: Listing): Promise<SourceFile[]> {
  const names = new Map<string, string>();
  for (const path of pathList(subject, paths))
    for (const name of await expand(subject, path, listing)) names.set(resolve(name), name);
  return Promise.all([...names.keys()].sort().map((path) => sourceFile(names.get(path) ?? path, path)));
}

async function expand(subject: string, path: string, listing: Listing): Promise<string[]> {
  if (/^[a-z][a-z0-9]+:\/\//i.test(path)) {
    throw new Error(`${subject}: ${path} is an address, and only local files can be read. Download it first.`);
  }
  const found = await stat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'EACCES') throw new Error(`${subject}: there is no permission to read ${path}.`);
  });
  if (found?.isDirectory()) return filesIn(subject, path, listing);
  if (found) {
    if (!found.isFile())
      throw new Error(`${subject}: ${path} is a pipe or a device. Save its content to a file first.`);
    await access(path, constants.R_OK);
    return [path];
  }
  const pattern = path.replaceAll(sep, '/');
  if (isDynamicPattern(pattern)) {
    const matches = await glob(pattern, { absolute: true, expandDirectories: false });
    if (matches.length > 0) return matches;
    throw new Error(`${subject}: no file matches ${path} (from ${process.cwd()}).`);
  }
  const meant = nearest(basename(path), await readdir(dirname(path)).catch(() => []));
  const advice = meant === undefined ? '' : ` Did you mean ${join(dirname(path), meant)}?`;
  const absolute = resolve(path) === path ? '' : ` (${resolve(path)})`;
  throw new Error(`${subject}: there is no file or folder ${path}${absolute}.${advice}`);
}

async function filesIn(subject: string, folder: string, { endings, recursive }: Listing): Promise<string[]> {
  const all = await glob(recursive ? '**' : '*', { cwd: folder });
  const visible = all.filter((name) => !name.split('/').some((part) => HIDDEN.test(part)));
  const fitting = visible.filter((name) => endings.test(name.replace(/\.gz$/i, '')));
  if (visible.length === 0) {
    const advice = recursive ? '' : ` To read its subfolders, pass a glob such as ${join(folder, '**', '*')}.`;
    throw new Error(`${subject}: the folder ${folder} has no files.${advice}`);
  }
  return (fitting.length > 0 ? fitting : visible).map((name) => join(folder, name));
}
