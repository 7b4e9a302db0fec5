/** The executor's side of reading images. */
import * as arrow from 'apache-arrow';
import sharp from 'sharp';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { packBytes } from '../../arrow/from-values.ts';
import { builtFrom, dataOf } from '../../arrow/layout.ts';
import { tableOf } from '../../arrow/table.ts';
import { numberData } from '../../arrow/tensor.ts';
import type { BuildJob, PartitionInfo } from '../../core/contract.ts';
import { buildPartition } from '../../core/partition.ts';
import { readLocal } from '../files/access.ts';
import type { Extent } from '../files/source.ts';

interface ImageRequest {
  readonly job: BuildJob;
  readonly images: readonly (Extent & { readonly label: string | null })[];
  readonly names: readonly string[];
  readonly channels: 1 | 3 | 4;
  readonly size?: readonly [height: number, width: number];
  readonly skipMalformed: boolean;
}

const MAX_PIXELS = 2 ** 26;
const SIGNATURES = [Buffer.from([0xff, 0xd8, 0xff]), Buffer.from('\x89PNG', 'latin1')];

sharp.cache(false);

async function decode(
  image: Extent,
  { channels, size }: ImageRequest,
): Promise<{ data: Buffer; info: { height: number; width: number } }> {
  const bytes = await readLocal(image);
  if (!SIGNATURES.some((signature) => signature.equals(bytes.subarray(0, signature.length)))) {
    throw new Error('it is neither JPEG nor PNG');
  }
  const upright = sharp(bytes, { autoOrient: true, limitInputPixels: MAX_PIXELS, failOn: 'error' });
  const sized = size ? upright.resize(size[1], size[0], { fit: 'fill', kernel: 'linear' }) : upright;
  const layered = channels === 4 ? sized.ensureAlpha() : sized.removeAlpha();
  return layered
    .toColourspace(channels === 1 ? 'b-w' : 'srgb')
    .raw()
    .toBuffer({ resolveWithObject: true });
}

/** `problems` has a message for each undecodable image. Without `skipMalformed`, the first one ends the task. */
export async function buildFromImages(
  request: ImageRequest,
  context: TaskContext,
): Promise<{ info?: PartitionInfo; problems: string[] }> {
  sharp.concurrency(context.self.threads);
  const kept: { path: string; label: string | null; height: number; width: number; pixels: Buffer }[] = [];
  const problems: string[] = [];
  const undecoded = { data: Buffer.alloc(0), info: { height: 0, width: 0 } };
  for (const image of request.images) {
    context.signal.throwIfAborted();
    try {
      const { data, info } = request.names.includes('image') ? await decode(image, request) : undecoded;
      kept.push({ path: image.file.name, label: image.label, height: info.height, width: info.width, pixels: data });
    } catch (error) {
      const cause = (error as Error).message.split('\n')[0].replace('pixel limit', `the limit of ${MAX_PIXELS} pixels`);
      problems.push(`${image.file.name} cannot be decoded: ${cause}.`);
      if (!request.skipMalformed) return { problems };
    }
  }
  const parts = {
    height: numberData(Int32Array.from(kept, ({ height }) => height)),
    width: numberData(Int32Array.from(kept, ({ width }) => width)),
    channels: numberData(new Int32Array(kept.length).fill(request.channels)),
    pixels: dataOf(new arrow.Binary(), kept.length, packBytes(kept.map(({ pixels }) => pixels))),
  };
  const type = new arrow.Struct(Object.entries(parts).map(([name, data]) => new arrow.Field(name, data.type, true)));
  const columnOf = (name: string): arrow.Data =>
    name === 'image'
      ? dataOf(type, kept.length, { children: Object.values(parts) })
      : builtFrom(
          kept.map((image) => image[name as 'path' | 'label']),
          new arrow.Utf8(),
        );
  const table = tableOf(request.names.map((name) => [name, columnOf(name)]));
  return { info: await buildPartition(request.job, context, () => table), problems };
}
