/** Node's path functions, for paths that may be `s3://bucket/key`. Node's own would fold the two slashes into one. */
import * as local from 'node:path';
import { fileURLToPath } from 'node:url';

const S3 = 's3://';
const ADDRESS = /^(?!file:)([a-z][a-z0-9]+):\/\/([^/]*)/i;

/** Throws for any other URL scheme, which would otherwise become a local folder with an odd name. */
export function isRemote(path: string): boolean {
  const [, scheme, bucket] = ADDRESS.exec(path) ?? [];
  if (scheme === undefined) return false;
  // These messages leave out the rest of the address, which may hold a password or a signature.
  if (scheme !== 's3') {
    const advice = /^s3[an]?$/i.test(scheme) ? 'Begin it with s3://.' : 'Copy the files, or mount their store.';
    throw new TypeError(`Paths must be local or s3:// addresses, and one begins with ${scheme}://. ${advice}`);
  }
  if (!/^[\w.-]+$/.test(bucket)) {
    throw new TypeError(
      'An S3 address is s3://BUCKET/KEY, with the plain name of one bucket. ' +
        'A server goes in AWS_ENDPOINT_URL, and keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.',
    );
  }
  return true;
}

export function bucketAndKey(path: string): { bucket: string; key: string } {
  const [bucket, ...steps] = path.slice(S3.length).split('/');
  return { bucket, key: steps.join('/') };
}

export function pathOf(location: string | URL): string {
  if (!(location instanceof URL)) return location;
  return isRemote(location.href) ? decodeURIComponent(location.href) : fileURLToPath(location);
}

export function join(folder: string, ...names: string[]): string {
  if (!isRemote(folder)) return local.join(folder, ...names);
  // The folder's key is not normalised: S3 gives no meaning to `//` or `..`.
  const below = local.posix.join('.', ...names);
  const base = folder.replace(/\/$/, '');
  return below === '.' ? base : `${base}/${below}`;
}

/** The absolute path, without a trailing slash. A relative path is resolved against `folder`. */
export function resolve(path: string, folder = '.'): string {
  if (isRemote(path)) return join(path);
  if (!isRemote(folder) || local.isAbsolute(path)) return local.resolve(folder, path);
  const { bucket, key } = bucketAndKey(folder);
  return join(S3 + bucket, local.posix.resolve('/', key, path));
}

export function dirname(path: string): string {
  if (!isRemote(path)) return local.dirname(path);
  const whole = join(path);
  return bucketAndKey(whole).key === '' ? whole : whole.slice(0, whole.lastIndexOf('/'));
}
