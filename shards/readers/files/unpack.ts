import { createWriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { concurrently } from '../../../src/storage/index.ts';
import { scratchFailure, scratchPath } from '../../core/scratch.ts';
import { isUnchanged, readExtent, type SourceFile, sourceFile } from './source.ts';

/** Zlib works on Node's pool of four threads. */
const CONCURRENCY = 4;
const PIECE_BYTES = 2 ** 21;

const copies = new FinalizationRegistry<string>((path) => void rm(path, { force: true }));
/** For each unpacked copy: its source, and the current replacement for the copy if it had to be unpacked again. */
const origins = new WeakMap<SourceFile, { file: SourceFile; encoding?: string; latest: Promise<SourceFile> }>();

/**
 * Neither gzip nor an encoding such as UTF-16 can be read from an arbitrary offset, so such a file is unpacked once to
 * a plain UTF-8 copy that all executors share. The copy is deleted when no recipe refers to it any more.
 */
export function unpacked(files: readonly SourceFile[], encoding?: string): Promise<SourceFile[]> {
  return concurrently(files, (file) => unpack(file, encoding), CONCURRENCY);
}

/** Unpacks a copy again if a cleaner of temporary files has deleted it. Any other file is returned unchanged. */
export async function restored(copy: SourceFile): Promise<SourceFile> {
  const origin = origins.get(copy);
  if (origin === undefined) return copy;
  // Chained, so that partitions which find the copy missing at the same time share one new copy.
  origin.latest = origin.latest
    .catch(() => copy)
    .then(async (latest) => ((await isUnchanged(latest)) ? latest : unpack(origin.file, origin.encoding)));
  return origin.latest;
}

async function* piecesOf(file: SourceFile): AsyncGenerator<Buffer> {
  for (let start = 0; start < file.size; start += PIECE_BYTES) {
    yield await readExtent({ file, start, end: Math.min(file.size, start + PIECE_BYTES) });
  }
}

async function unpack(file: SourceFile, encoding?: string): Promise<SourceFile> {
  const zipped = /\.gz$/i.test(file.name);
  if (!zipped && encoding === undefined) return file;
  const path = scratchPath();
  const stages = [
    piecesOf(file),
    ...(zipped ? [createGunzip({ chunkSize: 2 ** 20 })] : []),
    ...(encoding === undefined ? [] : [new TextDecoderStream(encoding, { fatal: true })]),
    createWriteStream(path),
  ];
  await pipeline(stages as unknown as NodeJS.ReadWriteStream[]).catch(async (cause: NodeJS.ErrnoException) => {
    await rm(path, { force: true });
    if (cause.code?.startsWith('Z_')) throw new Error(`${file.name} is not a whole gzip file: ${cause.message}.`);
    if (cause.syscall === 'write' || cause.path === path) throw scratchFailure(path, cause);
    if (cause.code !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw cause;
    throw new Error(
      `${file.name} is not ${encoding} text. Set \`encoding\` to the encoding that the file was saved in.`,
    );
  });
  const copy = await sourceFile(file.name, path);
  copies.register(copy, path);
  origins.set(copy, { file, encoding, latest: Promise.resolve(copy) });
  return copy;
}
