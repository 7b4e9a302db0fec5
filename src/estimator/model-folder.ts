/** The files of a saved model, verified but not interpreted. Nothing here needs tfjs. */

import { DamagedFileError } from '../storage/manifest.ts';
import { join } from '../storage/paths.ts';
import { readFileSet, type StoredFileSet } from '../storage/read-file-set.ts';
import { readIfPresent } from '../storage/stores.ts';
import { FORMAT, refuseNewer, SETTINGS_FILE } from './model-format.ts';

/** Returns undefined if there is no `shardfit.json`. Version 1 has no checksums, and so no `files`. */
export async function readModelFolder(dir: string): Promise<StoredFileSet | undefined> {
  const path = join(dir, SETTINGS_FILE);
  const stored = await readFileSet(path, (header) => refuseNewer(path, header));
  if (stored?.header.format === FORMAT && stored.header.version !== 1 && !stored.files) {
    throw new DamagedFileError(path, 'its checksums are missing');
  }
  return stored;
}

/** Like `readModelFolder`, but throws unless the folder holds a saved estimator. */
export async function requireModelFolder(dir: string): Promise<StoredFileSet> {
  const path = join(dir, SETTINGS_FILE);
  const stored = await readModelFolder(dir);
  if (!stored) throw new Error(`${path} does not exist. Give the folder that a model was saved to.`);
  if (stored.header.format !== FORMAT) throw new Error(`${path} was not written by Estimator.save.`);
  return stored;
}

/** Reads a required file. If the folder has checksums, the file must be among those verified. */
export async function fileIn(dir: string, name: string, verified: StoredFileSet['files']): Promise<Buffer> {
  const bytes = verified ? verified.get(name) : await readIfPresent(join(dir, name));
  if (bytes) return bytes;
  throw new Error(`${join(dir, name)} does not exist. Give the whole folder that a model was saved to.`);
}
