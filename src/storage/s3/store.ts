/**
 * S3 and compatible stores. Relies on what AWS guarantees: an object is replaced atomically, and reads and listings
 * show every completed write. Needs neither conditional writes nor a versioned bucket.
 */
import { join } from '../paths.ts';
import type { Store } from '../store.ts';
import { claim, pulseOf, revoke } from './claim.ts';
import { replaceFolder } from './folders.ts';
import { namesIn } from './list.ts';
import { openLog } from './log.ts';
import { open, readIfPresent, stat } from './read.ts';
import { move, remove, replaceFile } from './write.ts';

export const s3Store: Store = {
  stat,
  namesIn,
  readIfPresent,
  open,
  replaceFile,
  replaceFolder: (path, files) => replaceFolder(s3Store, path, files),
  async stage(folder, subfolder, files) {
    for (const [name, content] of files) await replaceFile(join(folder, subfolder, name), content);
  },
  move,
  remove,
  openLog,
  claim,
  pulseOf,
  revoke,
};
