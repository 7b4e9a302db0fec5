/** Opens what `writeFileSet` wrote. It changes nothing, takes no lock, and imports no package. */
import { DamagedFileError, type Manifest, parseHeader, stagingOf, verifiedManifest, verifyFile } from './manifest.ts';
import { dirname, join } from './paths.ts';
import { readIfPresent, stat } from './stores.ts';

const ATTEMPTS = 20;

export interface StoredFileSet {
  readonly header: Record<string, unknown>;
  /**
   * Each listed file, verified. A deleted file maps to undefined, since only the caller knows whether it is required.
   * The map is absent for JSON that has no checksums.
   */
  readonly files?: ReadonlyMap<string, Buffer | undefined>;
}

/** Undefined without a manifest. `checkHeader` runs before the checksums, so that it can reject a newer format. */
export async function readFileSet(
  manifestPath: string,
  checkHeader: (header: StoredFileSet['header']) => void,
): Promise<StoredFileSet | undefined> {
  for (let attempt = 1; ; attempt++) {
    const stamp = await stampAt(manifestPath);
    const bytes = await readIfPresent(manifestPath);
    if (!bytes) return undefined;
    const header = parseHeader(manifestPath, bytes);
    checkHeader(header);
    const manifest = verifiedManifest(manifestPath, bytes, header);
    if (!manifest) return { header };
    // Missing or mismatched files are not damage if a writer has replaced the set meanwhile. The read is then retried.
    const wasReplaced = async (): Promise<boolean> => attempt < ATTEMPTS && stamp !== (await stampAt(manifestPath));
    try {
      const files = await readListed(dirname(manifestPath), manifest);
      if ([...files.values()].every(Boolean) || !(await wasReplaced())) return { header, files };
    } catch (error) {
      if (!(error instanceof DamagedFileError && (await wasReplaced()))) throw error;
    }
  }
}

function stampAt(path: string): Promise<string | undefined> {
  return stat(path).then(
    (entry) => entry?.stamp,
    () => undefined,
  );
}

async function readListed(folder: string, manifest: Manifest): Promise<Map<string, Buffer | undefined>> {
  const read = async (name: string): Promise<[string, Buffer | undefined]> => {
    // The staged path is tried first, so that a file being moved cannot be missed in both places.
    for (const path of [join(folder, stagingOf(manifest), name), join(folder, name)]) {
      const bytes = await readIfPresent(path);
      if (!bytes) continue;
      verifyFile(path, bytes, manifest.files[name]);
      return [name, bytes];
    }
    return [name, undefined];
  };
  return new Map(await Promise.all(Object.keys(manifest.files).map(read)));
}
