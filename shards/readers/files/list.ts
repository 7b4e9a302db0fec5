import { constants } from 'node:fs';
import { access } from 'node:fs/promises';
import { basename } from 'node:path';
import { closestName } from '../../../src/options/closest-name.ts';
import { filesIn, filesMatching, isGlob } from '../../../src/storage/find.ts';
import {
  concurrently,
  dirname,
  type FoundFile,
  isRemote,
  join,
  namesIn,
  pathOf,
  resolve,
  stat,
} from '../../../src/storage/index.ts';
import { isKeyName } from '../folders/names.ts';
import type { SourceFile } from './source.ts';

/** A file, a folder or a glob, or a list of them. */
export type Paths = string | URL | readonly (string | URL)[];

export interface Listing {
  /** The format's file endings. If a folder has any such files, its other files are ignored. */
  readonly endings: RegExp;
  /** If false, only subfolders named `key=value` are read, and only if the folder has no matching files of its own. */
  readonly recursive?: boolean;
  readonly warn?: (problem: string) => void;
}

export interface ListedFile extends SourceFile {
  /** How many `key=value` folders lie between the file and the folder that was given. */
  readonly depth: number;
  /** Whether the file came from a glob or a list of paths. */
  readonly isFromGlobOrList: boolean;
}

type Found = FoundFile & Partial<Pick<ListedFile, 'depth' | 'isFromGlobOrList'>>;

/** Markers such as `_SUCCESS`, and what editors and file managers leave behind. */
const HIDDEN = /^([._]|~\$)/;
/** What Hadoop, Spark and pyarrow write beside the data. A glob may well mean other names that begin with `_`. */
const MARKER = /^_(SUCCESS|(common_)?metadata|(started|committed)_\w+)$|\.crc$|_\$folder\$$/;
const WORK_FOLDERS = ['_temporary', '_spark_metadata', '_delta_log'];

export function hasEnding(name: string, endings: RegExp): boolean {
  return endings.test(name.replace(/\.gz$/i, ''));
}

export function pathList(subject: string, paths: Paths): string[] {
  const given = [paths].flat().map(pathOf);
  if (given.length === 0 || given.some((path) => typeof path !== 'string' || path === '')) {
    throw new TypeError(`${subject}: the first argument must be a file, a folder, a glob or a list of them.`);
  }
  return given;
}

/** Expands `paths` into files, without duplicates, sorted by path. */
export async function listFiles(subject: string, paths: Paths, listing: Listing): Promise<ListedFile[]> {
  const given = pathList(subject, paths);
  const found = (await concurrently(given, (path) => expand(subject, path, listing))).flat();
  // Marker files are skipped in a list too, since a shell expands a glob into one. They stay if nothing else matched.
  const data = found.filter(({ path }) => !MARKER.test(basename(path)));
  const files = new Map<string, ListedFile>();
  for (const { path: name, size, stamp, depth = 0, isFromGlobOrList = given.length > 1 } of data.length > 0
    ? data
    : found) {
    const path = resolve(name);
    files.set(path, { name, path, size, stamp, depth: Math.max(depth, files.get(path)?.depth ?? 0), isFromGlobOrList });
  }
  return [...files.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
}

async function expand(subject: string, path: string, listing: Listing): Promise<Found[]> {
  const isLocal = !isRemote(path);
  const found = await stat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'EACCES') throw new Error(`${subject}: there is no permission to read ${path}.`);
    // A local `stat` may fail merely because a long glob is not a valid file name.
    if (!isLocal) throw error;
  });
  if (found?.kind === 'folder') return dataFilesIn(subject, path, listing);
  if (found) {
    if (found.kind === 'device')
      throw new Error(`${subject}: ${path} is a pipe or a device. Save its content to a file first.`);
    if (isLocal) await access(path, constants.R_OK);
    return [{ path, ...found }];
  }
  if (isGlob(path)) {
    const matches = (await filesMatching(path)).filter((file) => !isInWorkFolder(file.path, path));
    if (matches.length > 0) return matches.map((file) => ({ ...file, isFromGlobOrList: true }));
    const advice = isKeyName(basename(path)) ? ' To read the files inside matching folders, end it with /**.' : '';
    throw new Error(`${subject}: no file matches ${path}${isLocal ? ` (from ${process.cwd()})` : ''}.${advice}`);
  }
  const meant = closestName(basename(path), await namesIn(dirname(path)).catch(() => []));
  const advice = meant === undefined ? '' : ` Did you mean ${join(dirname(path), meant)}?`;
  const absolute = !isLocal || resolve(path) === path ? '' : ` (${resolve(path)})`;
  throw new Error(`${subject}: there is no file or folder ${path}${absolute}.${advice}`);
}

async function dataFilesIn(subject: string, folder: string, listing: Listing): Promise<Found[]> {
  const { endings, recursive = false } = listing;
  const visibleIn = async (isDeep: boolean): Promise<(FoundFile & { below: string })[]> =>
    (await filesIn(folder, isDeep)).filter(({ below }) => !isHidden(below));
  const fits = ({ below }: { below: string }): boolean => hasEnding(below, endings);
  const visible = await visibleIn(recursive);
  const fitting = visible.filter(fits);
  if (!recursive) {
    const files = new Set(visible.map(({ below }) => below));
    const others = (await namesIn(folder)).filter((name) => !files.has(name));
    const subfolder = others.find((name) => isKeyName(name) && !name.startsWith('.'));
    if (subfolder !== undefined && fitting.length > 0) {
      listing.warn?.(
        `${folder} has files of its own, so subfolders such as ${subfolder} are skipped. ` +
          `To read the subfolders, pass ${join(folder, '*=*', '**')} with \`partitionCols: true\`.`,
      );
    } else if (subfolder !== undefined || visible.length === 0) {
      const all = await visibleIn(true);
      const table = partitionedAmong(all.some(fits) || visible.length > 0 ? all.filter(fits) : all, listing);
      if (table.length > 0 && others.includes('_delta_log')) {
        listing.warn?.(
          `${folder} is a Delta table. Its transaction log is ignored, so the result may include deleted rows.`,
        );
      }
      if (table.length > 0) return table;
    }
  }
  if (visible.length === 0) {
    const advice = recursive ? '' : ` To read its subfolders, pass a glob such as ${join(folder, '**', '*')}.`;
    throw new Error(`${subject}: the folder ${folder} has no files.${advice}`);
  }
  return fitting.length > 0 ? fitting : visible;
}

/** The files that have only `key=value` folders between them and the folder that was listed. */
function partitionedAmong(files: readonly (FoundFile & { below: string })[], { warn }: Listing): Found[] {
  const table: Found[] = [];
  const strays: string[] = [];
  for (const file of files) {
    const folders = file.below.split('/').slice(0, -1);
    if (folders.every(isKeyName)) table.push({ ...file, depth: folders.length });
    else strays.push(file.path);
  }
  if (table.length > 0 && strays.length > 0) {
    const more = strays.length > 1 ? ` and ${strays.length - 1} more are` : ' is';
    warn?.(`${strays.sort()[0]}${more} skipped, because only subfolders named like key=value are read.`);
  }
  return table;
}

/** As in Spark, a folder such as `_c0=1` is not hidden. */
function isHidden(below: string): boolean {
  const folders = below.split('/');
  const name = folders.pop() as string;
  return HIDDEN.test(name) || MARKER.test(name) || folders.some((step) => HIDDEN.test(step) && !isKeyName(step));
}

/** Whether the path is in another program's working folder that the glob does not name. */
function isInWorkFolder(path: string, glob: string): boolean {
  return path.split(/[\\/]/).some((step) => WORK_FOLDERS.includes(step) && !resolve(glob).includes(step));
}
