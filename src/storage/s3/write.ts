/** An object appears whole when its upload is complete, and until then the earlier one stays. */
import { randomUUID } from 'node:crypto';
import { concurrently } from '../concurrently.ts';
import { unlessMissing } from '../errors.ts';
import { bucketAndKey } from '../paths.ts';
import type { Content } from '../store.ts';
import { list, namesFolder, pathIn } from './list.ts';
import { request } from './request.ts';

const FIRST_PART_BYTES = 8 * 2 ** 20;
/** S3 allows at most 10,000 parts, and the length is not known in advance, so the part size grows. */
const PARTS_TO_DOUBLE = 1000;
const PARTS_AT_ONCE = 4;
const UPLOAD_MARK = 'shardfit-upload';

const CONTENT_TYPES: Readonly<Record<string, string>> = { html: 'text/html; charset=utf-8', json: 'application/json' };
/** So that a browser shows a report, and tfjs accepts a model, straight from the bucket. */
const contentTypeOf = (path: string): string | undefined => CONTENT_TYPES[/\.(html|json)$/.exec(path)?.[1] ?? ''];

/** At least one part. Only the last is short. */
async function* partsOf(content: Content): AsyncGenerator<Buffer, void> {
  const whole = typeof content === 'string' ? Buffer.from(content) : content;
  let [pieces, room, count] = [[] as Uint8Array[], FIRST_PART_BYTES, 0];
  for await (let piece of whole instanceof Uint8Array ? [whole] : whole) {
    while (piece.length > room) {
      yield Buffer.concat([...pieces, piece.subarray(0, room)]);
      piece = piece.subarray(room);
      [pieces, room] = [[], FIRST_PART_BYTES * 2 ** Math.floor(++count / PARTS_TO_DOUBLE)];
    }
    pieces.push(piece);
    room -= piece.length;
  }
  yield Buffer.concat(pieces);
}

export async function replaceFile(path: string, content: Content): Promise<void> {
  if (namesFolder(path)) throw new Error(`${path} could not be written: it is a folder. Name a file in it.`);
  const parts = partsOf(content);
  const first = (await parts.next()).value as Buffer;
  const { value: second } = await parts.next();
  if (!second) {
    await request(path, 'written', (s3, place) =>
      s3.putObject({ ...place, Body: first, ContentType: contentTypeOf(path) }),
    );
    return;
  }
  async function* all(): AsyncGenerator<Buffer> {
    yield* [first, second as Buffer];
    yield* parts;
  }
  // The content may hold scratch files or partitions until it is closed.
  await uploadInParts(path, all()).finally(() => parts.return());
}

async function uploadInParts(path: string, parts: AsyncIterable<Buffer>): Promise<void> {
  const mark = randomUUID();
  const { UploadId } = await request(path, 'written', (s3, place) =>
    s3.createMultipartUpload({ ...place, ContentType: contentTypeOf(path), Metadata: { [UPLOAD_MARK]: mark } }),
  );
  try {
    const Parts = await concurrently(
      parts,
      async (Body, index) => {
        const PartNumber = index + 1;
        const { ETag } = await request(path, 'written', (s3, place) =>
          s3.uploadPart({ ...place, UploadId, PartNumber, Body }),
        );
        return { PartNumber, ETag };
      },
      PARTS_AT_ONCE,
    );
    await request(path, 'written', (s3, place) =>
      s3.completeMultipartUpload({ ...place, UploadId, MultipartUpload: { Parts } }).catch(async (error: Error) => {
        // NoSuchUpload also occurs when an earlier attempt completed the upload, and only the response was lost.
        if (error.name !== 'NoSuchUpload' || (await s3.headObject(place)).Metadata?.[UPLOAD_MARK] !== mark) throw error;
      }),
    );
  } catch (error) {
    await request(path, 'removed', (s3, place) => s3.abortMultipartUpload({ ...place, UploadId })).catch(() => {});
    throw error;
  }
}

/** The store copies the bytes itself. */
export async function copy(from: string, to: string): Promise<void> {
  const { bucket, key } = bucketAndKey(from);
  const CopySource = [bucket, ...key.split('/')].map(encodeURIComponent).join('/');
  await request(to, 'written', (s3, place) => s3.copyObject({ ...place, CopySource }));
}

/** One request for each object, since not every store supports DeleteObjects. */
export async function removeObject(path: string): Promise<void> {
  await request(path, 'removed', (s3, place) => s3.deleteObject(place)).catch(unlessMissing);
}

export async function move(from: string, to: string): Promise<void> {
  await copy(from, to);
  await removeObject(from);
}

export async function remove(path: string): Promise<void> {
  await removeObject(path);
  const { objects } = await list(path, { recursive: true });
  await concurrently(objects, ({ below }) => removeObject(pathIn(path, below)));
}
