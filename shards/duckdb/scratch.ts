import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

let folder: string | undefined;
let issued = 0;

/** A fresh path in a private folder that is removed when this process exits. */
export function scratchPath(ending = ''): string {
  if (folder === undefined) {
    const made = mkdtempSync(join(tmpdir(), 'shardfit-scratch-'));
    process.once('exit', () => rmSync(made, { recursive: true, force: true }));
    folder = made;
  }
  return join(folder, `${issued++}${ending}`);
}
