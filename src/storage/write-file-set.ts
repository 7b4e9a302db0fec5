/**
 * Atomically replaces a set of files in a folder that may hold others. The files are staged in a subfolder, then the
 * manifest is replaced, which is the commit point, and then they move to their final names. A reader looks in both
 * places, and the next writer finishes any moves that a kill interrupted.
 */
import { basename } from 'node:path';
import { writingTo } from './errors.ts';
import type { LockKind } from './lock.ts';
import {
  DamagedFileError,
  encodeManifest,
  type Manifest,
  parseHeader,
  STAGING_NAME,
  stagingOf,
  verifiedManifest,
} from './manifest.ts';
import { dirname, join } from './paths.ts';
import type { NamedContent } from './store.ts';
import { move, namesIn, readIfPresent, remove, storeOf, takeLock } from './stores.ts';

export interface FileSet {
  /** The manifest's other keys. */
  readonly header: object;
  /** By base name. The files are moved into place in this order. */
  readonly files: Readonly<Record<string, Uint8Array>>;
  /**
   * The file through which programs that ignore the manifest find the others, such as tfjs's `model.json`. It must come
   * after those in `files`. While they move, an interim index points at copies, so such programs see no mixture.
   */
  readonly index?: {
    readonly name: string;
    readonly refersTo: readonly string[];
    pointingInto(subfolder: string): Uint8Array;
  };
}

/** Subfolders of the staging folder. */
const [INTERIM, COPIES] = ['.interim', 'copies'];

const SAVE_LOCK: LockKind = {
  prefix: 'save-lock',
  holder: 'save',
  attempts: 200,
  advice: 'Wait for it to end, or save to another folder.',
};

/** Replaces the set that the manifest lists, if any. Writers of one folder take turns. */
export async function writeFileSet(manifestPath: string, set: FileSet): Promise<void> {
  const folder = dirname(manifestPath);
  const next = encodeManifest(set.header, set.files);
  const lock = await takeLock(folder, SAVE_LOCK);
  const settle = (): Promise<Manifest | undefined> => lock.confirm().then(() => finishMoves(manifestPath));
  await writingTo(folder, async () => {
    try {
      const previous = await settle();
      const [staging, name] = [stagingOf(next), basename(manifestPath)];
      // Everything that takes space is written here, so that a full disk fails the write before the commit.
      await (await storeOf(folder)).stage(folder, staging, [
        ...(await stagedFiles(folder, staging, set)),
        [name, next.text],
      ]);
      await lock.confirm();
      await move(join(folder, staging, name), manifestPath);
      await settle();
      for (const name of Object.keys(previous?.files ?? {}))
        if (!(name in next.files)) await remove(join(folder, name));
    } catch (error) {
      // Frees the staged files, whether the error came before or after the commit.
      await settle().catch(() => {});
      throw error;
    } finally {
      await lock.release();
    }
  });
}

async function stagedFiles(folder: string, staging: string, { files, index }: FileSet): Promise<NamedContent[]> {
  const own = Object.entries(files);
  // No interim index is needed if the index is unchanged and refers to at most one file.
  const current = index && (await readIfPresent(join(folder, index.name)));
  if (!index || !current || (index.refersTo.length <= 1 && current.equals(files[index.name]))) return own;
  return [
    ...own,
    ...index.refersTo.map((name): NamedContent => [`${COPIES}/${name}`, files[name]]),
    [`${INTERIM}/${index.name}`, index.pointingInto(`${staging}/${COPIES}`)],
  ];
}

/** Moves the committed files to their final names, and removes any that were staged but never committed. */
async function finishMoves(manifestPath: string): Promise<Manifest | undefined> {
  const folder = dirname(manifestPath);
  const manifest = await validManifest(manifestPath);
  for (const staging of (await namesIn(folder)).filter((name) => STAGING_NAME.test(name))) {
    if (manifest && staging === stagingOf(manifest)) {
      const interim = join(folder, staging, INTERIM);
      for (const name of await namesIn(interim)) await move(join(interim, name), join(folder, name));
      const waiting = await namesIn(join(folder, staging));
      for (const name of Object.keys(manifest.files))
        if (waiting.includes(name)) await move(join(folder, staging, name), join(folder, name));
    }
    await remove(join(folder, staging));
  }
  return manifest;
}

/** Undefined for a damaged manifest too, so that a damaged set can be overwritten. */
async function validManifest(path: string): Promise<Manifest | undefined> {
  const bytes = await readIfPresent(path);
  try {
    return bytes && verifiedManifest(path, bytes, parseHeader(path, bytes));
  } catch (error) {
    if (!(error instanceof DamagedFileError)) throw error;
    return undefined;
  }
}
