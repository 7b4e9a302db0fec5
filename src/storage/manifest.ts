/**
 * A manifest is a JSON object that lists the size and SHA-256 of other files under `files`. Its last key, `sha256`, is
 * the hash of all the manifest's bytes before those digits. The other keys, the header, belong to the caller.
 */
import { createHash } from 'node:crypto';

export interface FileRecord {
  readonly bytes: number;
  readonly sha256: string;
}

export interface Manifest {
  readonly files: Readonly<Record<string, FileRecord>>;
  readonly sha256: string;
}

export class DamagedFileError extends Error {
  override readonly name = 'DamagedFileError';

  constructor(path: string, problem: string) {
    super(`${path} is damaged or was changed: ${problem}. Restore it from a copy, or save again.`);
  }
}

const ENDING = '"\n}\n';
/** An untrusted manifest must not name a path outside its folder. */
const PLAIN_NAME = /^\w[\w.-]*$/;

export const STAGING_NAME = /^shardfit-saving-[\da-f]{16}$/;

/** The subfolder in which this manifest's files are staged until they move to their final names. */
export const stagingOf = ({ sha256 }: Manifest): string => `shardfit-saving-${sha256.slice(0, 16)}`;

const sha256Of = (bytes: string | Uint8Array): string => createHash('sha256').update(bytes).digest('hex');

export function encodeManifest(
  header: object,
  contents: Readonly<Record<string, Uint8Array>>,
): Manifest & { text: string } {
  const files = Object.fromEntries(
    Object.entries(contents).map(([name, bytes]) => [name, { bytes: bytes.length, sha256: sha256Of(bytes) }]),
  );
  const body = JSON.stringify({ ...header, files, sha256: '' }, null, 2).slice(0, -'"\n}'.length);
  const sha256 = sha256Of(body);
  return { files, sha256, text: body + sha256 + ENDING };
}

export function parseHeader(path: string, bytes: Buffer): Record<string, unknown> {
  try {
    return { ...JSON.parse(bytes.toString()) };
  } catch {
    throw new DamagedFileError(path, 'it is not complete JSON');
  }
}

/** Undefined for JSON without checksums. One damaged byte cannot remove both keys, so damage is still detected. */
export function verifiedManifest(path: string, bytes: Buffer, header: object): Manifest | undefined {
  if (!('files' in header || 'sha256' in header)) return undefined;
  // Git on Windows changes the line ends of text. Latin-1 keeps every other byte as it is.
  const text = bytes.toString('latin1').replaceAll('\r\n', '\n');
  const body = text.slice(0, -(64 + ENDING.length));
  if (text !== body + sha256Of(Buffer.from(body, 'latin1')) + ENDING) {
    throw new DamagedFileError(path, 'its checksum does not match');
  }
  const { files = {}, sha256 } = header as Manifest;
  const stray = Object.keys(files).find((name) => !PLAIN_NAME.test(name));
  if (stray !== undefined) throw new DamagedFileError(path, `it lists "${stray}", which is no file of its folder`);
  return { files, sha256 };
}

export function verifyFile(path: string, bytes: Uint8Array, record: FileRecord): void {
  if (bytes.length !== record.bytes) {
    throw new DamagedFileError(path, `it has ${bytes.length} bytes where ${record.bytes} were saved`);
  }
  if (sha256Of(bytes) !== record.sha256) throw new DamagedFileError(path, 'its checksum does not match');
}
