import type { Readable } from 'node:stream';
import { ChangedFileError, isMissing, missingFile, unlessMissing } from '../errors.ts';
import { bucketAndKey } from '../paths.ts';
import type { OpenFile, PathInfo, Version } from '../store.ts';
import { isTransient, type SdkError, statusOf } from './failure.ts';
import { list, namesFolder, stampOf } from './list.ts';
import { request } from './request.ts';

/** A stamp is an ETag. For a staged file it is followed by the path of the object that holds the bytes for now. */
export const heldAt = (path: string, { size, stamp }: Version): Version => ({ size, stamp: `${stamp} ${path}` });

export function versionOf(path: string): Promise<Version | undefined> {
  return request(path, 'read', async (s3, place) => {
    try {
      const { ContentLength = 0, ETag } = await s3.headObject(place);
      return { size: ContentLength, stamp: stampOf(ETag) };
    } catch (thrown) {
      const error = thrown as SdkError;
      if (statusOf(error) === 404) return undefined;
      // A response to HEAD has no body with the error's reason, so a GET is sent to find it.
      if (!isTransient(error)) await (await s3.getObject({ ...place, Range: 'bytes=0-0' })).Body?.transformToString();
      throw error;
    }
  }).catch(unlessMissing);
}

export async function stat(path: string): Promise<PathInfo | undefined> {
  const { key } = bucketAndKey(path);
  const version = namesFolder(path) ? undefined : await versionOf(path);
  // Some programs mark a folder with an empty object of its name.
  if (version?.size) return { kind: 'file', ...version };
  // This also finds out about a missing bucket, which HEAD cannot tell from a missing key.
  const { objects, subfolders } = await list(path, { limit: 1 });
  if (key === '' || objects.length + subfolders.length > 0) return { kind: 'folder', size: 0, stamp: '' };
  return version && { kind: 'file', ...version };
}

export async function readIfPresent(path: string): Promise<Buffer | undefined> {
  if (namesFolder(path)) throw new Error(`${path} could not be read: it is a folder. Name a file in it.`);
  return request(path, 'read', async (s3, place) => {
    const { Body } = await s3.getObject(place);
    return Buffer.concat(await (Body as Readable).toArray());
  }).catch(unlessMissing);
}

export async function open(path: string, known?: Version): Promise<OpenFile> {
  const version = known ?? (await versionOf(path));
  if (!version) throw missingFile(path);
  const [etag] = version.stamp.split(' ');
  const holder = version.stamp.slice(etag.length + 1) || path;
  return {
    size: version.size,
    async readInto(target, start) {
      if (target.length === 0) return;
      await readRange(holder, etag, target, start).catch((error: unknown) => {
        throw isMissing(error) || error instanceof ChangedFileError ? new ChangedFileError(path) : error;
      });
    },
    close: async () => {},
  };
}

/** After a dropped connection, the retry requests only the remaining bytes. */
function readRange(path: string, etag: string, target: Uint8Array, start: number): Promise<void> {
  let filled = 0;
  return request(path, 'read', async (s3, place) => {
    if (filled === target.length) return;
    const range = `${start + filled}-${start + target.length - 1}`;
    const answer = await s3.getObject({ ...place, Range: `bytes=${range}`, IfMatch: `"${etag}"` }).catch((error) => {
      // Some stores check the range before If-Match, and so answer 416 when the object has shrunk.
      throw statusOf(error) === 416 ? new ChangedFileError(path) : error;
    });
    const body = answer.Body as Readable;
    // A store or a cache that ignores either header would return the wrong bytes.
    const isSame = stampOf(answer.ETag) === etag;
    const given = answer.ContentRange ?? `bytes 0-${(answer.ContentLength ?? 0) - 1}/`;
    if (!isSame || !given.startsWith(`bytes ${range}/`)) {
      body.destroy();
      throw isSame ? new RangeError(`it gave other bytes than ${range}`) : new ChangedFileError(path);
    }
    for await (const chunk of body as AsyncIterable<Buffer>) {
      target.set(chunk, filled);
      filled += chunk.length;
    }
    if (filled < target.length) throw Object.assign(new Error('the answer ended early'), { code: 'ECONNRESET' });
  });
}
