/** S3 has only keys. A folder is the set of keys that start with the folder's key and a slash. */
import { bucketAndKey, join } from '../paths.ts';
import type { Version } from '../store.ts';
import { request } from './request.ts';

export interface ListedObject extends Version {
  /** The object's key, relative to the folder. */
  readonly below: string;
}

export interface Selection {
  /** Without this, keys in subfolders are left out. */
  readonly recursive?: boolean;
  readonly startingWith?: string;
  /** Stops after the first page, of this many keys. */
  readonly limit?: number;
}

/** Unlike `join`, this does not normalise the key. */
export const pathIn = (folder: string, below: string): string => `${join(folder)}/${below}`;

/** A bucket, or a key that ends with a slash, is never a file. */
export const namesFolder = (path: string): boolean => /(^|\/)$/.test(bucketAndKey(path).key);

/** Stores differ in whether they quote the ETag in a listing. */
export const stampOf = (etag = ''): string => etag.replaceAll('"', '');

export async function list(
  folder: string,
  { recursive, startingWith = '', limit }: Selection = {},
): Promise<{ objects: ListedObject[]; subfolders: string[] }> {
  const objects: ListedObject[] = [];
  const subfolders: string[] = [];
  let token: string | undefined;
  do {
    const page = await request(pathIn(folder, ''), 'listed', async (s3, { Bucket, Key: prefix }) => ({
      skipped: prefix.length,
      ...(await s3.listObjectsV2({
        Bucket,
        Prefix: prefix + startingWith,
        Delimiter: recursive ? undefined : '/',
        MaxKeys: limit,
        ContinuationToken: token,
      })),
    }));
    for (const { Key = '', Size = 0, ETag } of page.Contents ?? []) {
      objects.push({ below: Key.slice(page.skipped), size: Size, stamp: stampOf(ETag) });
    }
    for (const { Prefix = '' } of page.CommonPrefixes ?? []) subfolders.push(Prefix.slice(page.skipped, -1));
    if (limit !== undefined || page.IsTruncated === false) break;
    // Without a new token, continuing would loop for ever, and stopping would silently omit files.
    if (!page.NextContinuationToken || page.NextContinuationToken === token) {
      throw new Error(`${folder} could not be listed: the response is not a valid listing. Check AWS_ENDPOINT_URL.`);
    }
    token = page.NextContinuationToken;
  } while (token);
  return { objects, subfolders };
}

export async function namesIn(folder: string): Promise<string[]> {
  const { objects, subfolders } = await list(folder);
  return [...new Set([...objects.map(({ below }) => below), ...subfolders])].filter(Boolean);
}
