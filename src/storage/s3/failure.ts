/** Translates the SDK's errors. They can quote a request's credentials, so none is passed on, not even as a cause. */
import type { S3 } from '@aws-sdk/client-s3';
import { ChangedFileError, missingFile } from '../errors.ts';
import { bucketAndKey } from '../paths.ts';

export interface SdkError extends Error {
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number; readonly clockSkewCorrected?: boolean };
}

export type S3Operation = 'read' | 'listed' | 'written' | 'removed';

const NETWORK_CODES = /^(ECONN(RESET|REFUSED|ABORTED)|EPIPE|ETIMEDOUT|E(HOST|NET)UNREACH|ENOTFOUND|EAI_AGAIN)$/;
/** The last two mean that an upload was truncated or corrupted in transit. */
const TRANSIENT_NAMES =
  /^(TimeoutError|RequestTimeout|InternalError|SlowDown|IncompleteBody|XAmzContentSHA256Mismatch)$/;
const TRANSIENT_STATUSES = [408, 429, 500, 502, 503, 504];

const CHECK_KEYS = 'Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile in use';
const BAD_TOKEN = 'the session token is not valid. Renew or unset AWS_SESSION_TOKEN';
const REASONS: Readonly<Record<string, string>> = {
  CredentialsProviderError:
    'no valid AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or ' +
    'log in again. The driver and each executor need their own',
  InvalidAccessKeyId: `the store does not know the access key. ${CHECK_KEYS}`,
  SignatureDoesNotMatch: `the secret key does not match the access key. ${CHECK_KEYS}`,
  ExpiredToken: 'the credentials have expired. Renew them',
  InvalidToken: BAD_TOKEN,
  InvalidTokenId: BAD_TOKEN,
  AccessDenied: 'these credentials have no permission for it. Check their policy and that of the bucket',
};

/** The store or the network failed, and not the request: the same one may succeed later. */
class StoreUnavailableError extends Error {
  override readonly name = 'StoreUnavailableError';
}

export const statusOf = (error: SdkError): number | undefined => error.$metadata?.httpStatusCode;

export function isTransient(error: SdkError): boolean {
  return (
    NETWORK_CODES.test(error.code ?? '') ||
    TRANSIENT_NAMES.test(error.name) ||
    TRANSIENT_STATUSES.includes(statusOf(error) ?? 0) ||
    error.$metadata?.clockSkewCorrected === true
  );
}

/** The error's `code` is the store's error name, or the system's error code. */
export async function failure(
  s3: S3,
  path: string,
  action: S3Operation,
  error: SdkError,
  attempts: number,
): Promise<Error> {
  if (error.name === 'NoSuchKey') return missingFile(path);
  if (error instanceof ChangedFileError || statusOf(error) === 412) return new ChangedFileError(path);
  const code = error.code ?? error.name;
  const message = `${path} could not be ${action} (${code}): ${await reasonFor(s3, path, error, attempts)}.`;
  return Object.assign(isTransient(error) ? new StoreUnavailableError(message) : new Error(message), { code, path });
}

async function reasonFor(s3: S3, path: string, error: SdkError, attempts: number): Promise<string> {
  if (Object.hasOwn(REASONS, error.name)) return REASONS[error.name];
  const endpoint = await s3.config.serviceConfiguredEndpoint?.();
  const { protocol = '', host } = (endpoint && URL.parse(endpoint)) || {};
  if (endpoint && !/^https?:$/.test(protocol)) return 'AWS_ENDPOINT_URL must begin with http:// or https://';
  const store = host ?? 'AWS';
  if (error.name === 'NoSuchBucket') {
    return `there is no bucket "${bucketAndKey(path).bucket}" at ${store}. Create it, or check the name and AWS_ENDPOINT_URL`;
  }
  const said = await withoutKeys(s3, error.message.split('\n')[0].replace(/\.$/, ''));
  const status = statusOf(error);
  const outcome =
    status && status >= 300 ? `${store} answered with status ${status}` : `the request to ${store} failed`;
  if (!isTransient(error)) return `${outcome}: ${said}`;
  return `${outcome} at the last of ${attempts} attempts: ${said}. Check the store and the network, or raise AWS_MAX_ATTEMPTS`;
}

async function withoutKeys(s3: S3, text: string): Promise<string> {
  const keys = await s3.config.credentials().catch(() => undefined);
  const secrets = [keys?.sessionToken, keys?.secretAccessKey, keys?.accessKeyId];
  return secrets.reduce<string>((rest, secret) => (secret ? rest.replaceAll(secret, '***') : rest), text);
}
