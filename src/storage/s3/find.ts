import picomatch from 'picomatch';
import type { FoundFile } from '../store.ts';
import { committedObjects } from './folders.ts';
import { pathIn, type Selection } from './list.ts';

/** Where a glob stops being plain text. */
const WILDCARD = /[*?[{\\]|[!+@]?\(/;

export async function objectsIn(folder: string, selection: Selection): Promise<(FoundFile & { below: string })[]> {
  return (await committedObjects(folder, selection)).map((file) => ({ ...file, path: pathIn(folder, file.below) }));
}

/** Lists only the keys that start with the pattern's literal prefix. */
export async function objectsMatching(pattern: string): Promise<FoundFile[]> {
  const [plain] = pattern.split(WILDCARD);
  const folder = plain.slice(0, plain.lastIndexOf('/') + 1);
  const rest = pattern.slice(folder.length);
  const matches = picomatch(rest, { posix: true, nonegate: true, windows: false });
  const listed = await objectsIn(folder, { recursive: /\/|\*\*/.test(rest), startingWith: plain.slice(folder.length) });
  return listed.filter(({ below }) => matches(below));
}
