import { basename, sep } from 'node:path';
import { z } from 'zod';
import { concurrently, dirname, isRemote, resolve, stat } from '../../../src/storage/index.ts';
import { defaultPartitions, evenRanges } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import { type Paths, pathList } from '../files/list.ts';
import { extentBytes, wholeFile } from '../files/source.ts';
import { type ReadOptions, readOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';

export interface ReadImagesOptions extends ReadOptions {
  /** 1 for grey, 3 (the default) for RGB, 4 for RGBA. */
  readonly channels?: 1 | 3 | 4;
  /** Stretches each image to this size as it is decoded, which saves memory. */
  readonly size?: readonly [height: number, width: number];
  /** Leaves out files that cannot be decoded, and counts them in a warning. */
  readonly skipMalformed?: boolean;
}

const side = z.int().min(1).max(8192);
const imageOptions = readOptions.extend({
  channels: z.literal([1, 3, 4]).optional(),
  size: z.tuple([side, side]).optional(),
  skipMalformed: z.boolean().optional(),
});

const definition = defineReader({
  name: 'readImages',
  endings: /\.(jpe?g|jfif|png)$/i,
  recursive: true,
  schema: imageOptions,
  read: readImages,
});
/** About how much larger a photograph is once decoded. */
const EXPANSION = 10;

/** Reads JPEG and PNG files into the columns `path`, `label` and `image`. The label is the name of the subfolder. */
export async function readImages(paths: Paths, options?: ReadImagesOptions): Promise<XShards> {
  const read = await Read.open(definition, paths, options);
  const { channels = 3, size, skipMalformed = false } = read.options;
  const names = read.columnsAmong([{ file: read.files[0], names: ['path', 'label', 'image'] }]);
  const given = pathList('readImages', paths);
  const entries = await concurrently(given, (path) =>
    isRemote(path) ? stat(path) : stat(path).catch(() => undefined),
  );
  const folders = given.filter((_, index) => entries[index]?.kind === 'folder').map((path) => resolve(path));
  const images = read.files.map((file) => ({ ...wholeFile(file), label: labelOf(file.path, folders) }));
  const bytes = size ? images.length * size[0] * size[1] * channels : extentBytes(images) * EXPANSION;
  const ranges = evenRanges(images.length, read.options.partitions ?? defaultPartitions(images.length, bytes));
  const skipped: string[][] = [];
  const lineage = await read.build(
    ranges.map((range) => images.slice(...range)),
    async (call, own, job) => {
      const { info, problems } = await call('readImages', { job, images: own, names, channels, size, skipMalformed });
      if (info === undefined)
        throw new Error(`readImages: ${problems[0]} To skip such files, pass \`skipMalformed: true\`.`);
      skipped[job.partition] = problems;
      return info;
    },
  );
  const problems = skipped.flat();
  if (problems.length > 0)
    read.warn(`skipped ${problems.length} of ${images.length} files. ${problems[0]}`, { skippedRows: problems.length });
  return XShards.wrap(lineage);
}

/** The top-level subfolder below a folder that was given. For a file or a glob, the folder that contains the image. */
function labelOf(path: string, folders: readonly string[]): string | null {
  const slash = isRemote(path) ? '/' : sep;
  const folder = folders
    .map((given) => (given.endsWith(slash) ? given : given + slash))
    .find((given) => path.startsWith(given));
  if (folder === undefined) return basename(dirname(path));
  const steps = path.slice(folder.length).split(slash);
  return steps.length > 1 ? steps[0] : null;
}
