import { setTimeout as sleep } from 'node:timers/promises';
import type * as Sdk from '@aws-sdk/client-s3';
import { bucketAndKey } from '../paths.ts';
import { importUnbundled } from '../unbundled.ts';
import { failure, isTransient, type S3Operation, type SdkError } from './failure.ts';

const ATTEMPTS = 10;
const FIRST_PAUSE_MS = 50;
const MAX_PAUSE_MS = 10_000;

const CONNECT_MS = 10_000;
/** The timeout for an idle connection. */
const IDLE_MS = 30_000;
/** The SDK insists on a region. Compatible stores take this one, and AWS redirects from it to the bucket's. */
const DEFAULT_REGION = 'us-east-1';

/** Loads the AWS SDK, which finds credentials, region and endpoint by its own rules. */
async function makeClient(): Promise<Sdk.S3> {
  const { S3 } = await importUnbundled<typeof Sdk>('@aws-sdk/client-s3', 'An s3:// address');
  // On Node 20, the driver and every executor would each print a notice about future releases of the SDK.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const { config: usual } = new S3();
  return new S3({
    region: await usual.region().catch(() => DEFAULT_REGION),
    followRegionRedirects: true,
    // Few self-hosted servers have a host name for each bucket.
    forcePathStyle: (await usual.serviceConfiguredEndpoint?.()) !== undefined,
    // The SDK does not retry a failure while reading the response body, so `request` does all retrying itself.
    maxAttempts: 1,
    // The signature already has the server check each upload's SHA-256, and many stores reject the newer headers.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    expectContinueHeader: false,
    requestHandler: { connectionTimeout: CONNECT_MS, socketTimeout: IDLE_MS },
  });
}

let current: { settings: string; client: Promise<Sdk.S3> } | undefined;

/** The SDK reads the environment once, so a program that renews its keys there gets a new client. */
function client(): Promise<Sdk.S3> {
  const names = Object.keys(process.env).filter((name) => /^AWS_(?!SDK_JS_)/.test(name));
  const settings = JSON.stringify(names.map((name) => [name, process.env[name]]));
  if (current?.settings !== settings) current = { settings, client: makeClient() };
  return current.client;
}

interface ObjectAddress {
  readonly Bucket: string;
  readonly Key: string;
}

function maxAttempts(): number {
  const given = Number(process.env.AWS_MAX_ATTEMPTS);
  return Number.isInteger(given) && given > 0 ? given : ATTEMPTS;
}

/** Retries transient errors. A request may take effect though its response is lost, so `send` must be idempotent. */
export async function request<Result>(
  path: string,
  action: S3Operation,
  send: (s3: Sdk.S3, place: ObjectAddress) => Promise<Result>,
): Promise<Result> {
  const s3 = await client();
  const { bucket, key } = bucketAndKey(path);
  for (let attempt = 1; ; attempt++) {
    try {
      return await send(s3, { Bucket: bucket, Key: key });
    } catch (thrown) {
      const error = thrown as SdkError;
      if (!isTransient(error) || attempt >= maxAttempts()) throw await failure(s3, path, action, error, attempt);
    }
    // Jitter keeps executors that were throttled together from retrying together.
    await sleep((0.5 + Math.random() / 2) * Math.min(FIRST_PAUSE_MS * 2 ** (attempt - 1), MAX_PAUSE_MS));
  }
}
