import { join } from 'node:path';
import { scratchFolder } from '../core/scratch.ts';

let issued = 0;

/** A fresh path in this process's scratch folder. */
export function scratchPath(): string {
  return join(scratchFolder(), `file-${issued++}`);
}
