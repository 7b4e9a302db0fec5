/** The AWS SDK, loaded on first use. It finds credentials, region and endpoint by its own rules. */
import type * as Sdk from '@aws-sdk/client-s3';
import { importUnbundled } from '../unbundled.ts';

const CONNECT_MS = 10_000;
/** The timeout for an idle connection. */
const IDLE_MS = 30_000;
/** The SDK insists on a region. Compatible stores take this one, and AWS redirects from it to the bucket's. */
const DEFAULT_REGION = 'us-east-1';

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
export function client(): Promise<Sdk.S3> {
  const names = Object.keys(process.env).filter((name) => /^AWS_(?!SDK_JS_)/.test(name));
  const settings = JSON.stringify(names.map((name) => [name, process.env[name]]));
  if (current?.settings !== settings) current = { settings, client: makeClient() };
  return current.client;
}
