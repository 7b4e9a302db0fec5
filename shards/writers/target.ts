/** Output appears under its name whole or not at all. */
import { randomUUID } from 'node:crypto';
import { mkdir, readdir, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';

const PART = /^part-\d{5}\.[a-z.]+$/;

export function partName(partition: number, ending: string): string {
  return `part-${String(partition).padStart(5, '0')}${ending}`;
}

/** Beside the target, because a rename cannot cross file systems. Hidden, so that no reader picks it up. */
function beside(path: string): string {
  return join(dirname(path), `.${basename(path).slice(0, 50)}.${randomUUID()}.tmp`);
}

async function throughTemporary(path: string, write: (temporary: string) => Promise<void>): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  const temporary = beside(path);
  try {
    await write(temporary);
  } finally {
    await rm(temporary, { recursive: true, force: true });
  }
}

export async function replaceFile(
  subject: string,
  path: string,
  write: (temporary: string) => Promise<void>,
): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  if (existing?.isDirectory() || /[\\/]$/.test(path)) {
    throw new Error(
      `${subject}: ${path} is a folder. Name a file, or pass partitioned: true to write one for each partition.`,
    );
  }
  if (existing && !existing.isFile()) throw new Error(`${subject}: ${path} is a pipe or a device. Name a file.`);
  await throughTemporary(resolve(path), async (temporary) => {
    await write(temporary);
    await rename(temporary, path);
  });
}

/** Replaces the parts of an earlier export, which would otherwise be read along with the new ones, but nothing else. */
export async function replaceFolder(
  subject: string,
  given: string,
  write: (temporary: string) => Promise<void>,
): Promise<void> {
  const path = resolve(given);
  const existing = await stat(path).catch(() => undefined);
  if (existing && !existing.isDirectory())
    throw new Error(`${subject}: ${given} is a file. With partitioned: true, name a folder.`);
  const foreign = existing && (await readdir(path)).find((name) => !PART.test(name));
  if (foreign)
    throw new Error(`${subject}: the folder ${given} holds other files, such as ${foreign}. Name a new or empty one.`);
  await throughTemporary(path, async (temporary) => {
    await mkdir(temporary);
    await write(temporary);
    const earlier = beside(path);
    if (existing) await rename(path, earlier);
    await rename(temporary, path);
    await rm(earlier, { recursive: true, force: true });
  });
}
