/** Checks that a write replaces only what it should. */
import { concurrently, isRemote, join, namesIn, stat } from '../../src/storage/index.ts';
import { isKeyName, parseFolderKey } from '../readers/folders/names.ts';

const PART = /^part-\d{5}\.[a-z.]+$/;

/** The temporary files of an export to S3, which a later export cleans up. */
const UNFINISHED = /^\.shardfit-/;

/** A local error is left for the write to report. A remote one is thrown, or the write might succeed unchecked. */
function existingAt(path: string): ReturnType<typeof stat> {
  return isRemote(path) ? stat(path) : stat(path).catch(() => undefined);
}

export function partName(partition: number, ending: string): string {
  return `part-${String(partition).padStart(5, '0')}${ending}`;
}

export async function checkFileTarget(subject: string, path: string): Promise<void> {
  const existing = await existingAt(path);
  if (existing?.kind === 'folder' || /[\\/]$/.test(path)) {
    throw new Error(
      `${subject}: ${path} is a folder. Name a file, or pass \`partitioned: true\` to write a file for each partition.`,
    );
  }
  if (existing?.kind === 'device') throw new Error(`${subject}: ${path} is a pipe or a device. Name a file.`);
}

/** Only an earlier export's part files may be replaced. Left in place, they would be read along with the new ones. */
export async function checkFolderTarget(subject: string, path: string, keys: readonly string[]): Promise<void> {
  const existing = await existingAt(path);
  if (existing && existing.kind !== 'folder') {
    const option = keys.length > 0 ? 'partitionBy' : 'partitioned: true';
    throw new Error(`${subject}: ${path} is a file. With \`${option}\`, name a folder.`);
  }
  const foreign = existing && (await foreignIn(path, keys));
  if (foreign)
    throw new Error(`${subject}: the folder ${path} holds other files, such as ${foreign}. Name a new or empty one.`);
}

/**
 * The first entry that an earlier export did not write. Subfolders count as written by one only if they match `keys`,
 * since others may be separate exports.
 */
async function foreignIn(root: string, keys: readonly string[]): Promise<string | undefined> {
  let folders = [''];
  for (let depth = 0; folders.length > 0; depth++) {
    const listings = await concurrently(folders, async (folder) => {
      const names = await namesIn(join(root, folder)).catch((error: NodeJS.ErrnoException) => {
        if (error.code !== 'ENOTDIR') throw error;
        return [];
      });
      return { folder, names };
    });
    folders = [];
    for (const { folder, names } of listings) {
      // An export leaves no empty folder, so this is a file that is named like a folder.
      if (depth > 0 && names.length === 0) return folder.slice(0, -1);
      for (const name of names) {
        if (isKeyName(name) && parseFolderKey(name)[0] === keys[depth]) folders.push(`${folder}${name}/`);
        else if (!PART.test(name) && !(depth === 0 && UNFINISHED.test(name))) return folder + name;
      }
    }
  }
  return undefined;
}
