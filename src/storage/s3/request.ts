import { setTimeout as sleep } from 'node:timers/promises';
import type { S3 } from '@aws-sdk/client-s3';
import { bucketAndKey } from '../paths.ts';
import { client } from './client.ts';
import { failure, isTransient, type S3Operation, type SdkError } from './failure.ts';

const ATTEMPTS = 10;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 10_000;

export interface ObjectAddress {
  readonly Bucket: string;
  readonly Key: string;
}

function mostAttempts(): number {
  const given = Number(process.env.AWS_MAX_ATTEMPTS);
  return Number.isInteger(given) && given > 0 ? given : ATTEMPTS;
}

/** Retries transient errors. A request may take effect though its response is lost, so `send` must be idempotent. */
export async function request<Result>(
  path: string,
  action: S3Operation,
  send: (s3: S3, place: ObjectAddress) => Promise<Result>,
): Promise<Result> {
  const s3 = await client();
  const { bucket, key } = bucketAndKey(path);
  for (let attempt = 1; ; attempt++) {
    try {
      return await send(s3, { Bucket: bucket, Key: key });
    } catch (thrown) {
      const error = thrown as SdkError;
      if (!isTransient(error) || attempt >= mostAttempts()) throw await failure(s3, path, action, error, attempt);
    }
    // Jitter keeps executors that were throttled together from retrying together.
    await sleep((0.5 + Math.random() / 2) * Math.min(FIRST_PAUSE_MS * 2 ** (attempt - 1), LONGEST_PAUSE_MS));
  }
}
