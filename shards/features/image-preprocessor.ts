import type { Schema } from 'apache-arrow';
import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import type { XShards } from '../xshards.ts';
import { kindOf, typesOf } from './columns/kind.ts';
import { requireKinds, schemaOf, schemaToFit } from './columns/require.ts';
import { applyStep, summarise } from './distributed.ts';
import type { ImageSource } from './images/column.ts';
import type { ImageSteps } from './images/steps.ts';
import { channelScale, MAX_CHANNELS, type PixelCounts } from './statistics/pixels.ts';
import { parseStored, readStored, stored } from './stored.ts';
import { Transformer } from './transformer.ts';

export interface ImagePreprocessorOptions {
  readonly col: string;
  /** Height, width and channels, when the column holds lists of values from 0 to 255 rather than images. */
  readonly inputShape?: readonly [number, number, number];
  /** The height and width to resize to. Default: the size that all the images have. */
  readonly size?: readonly [number, number];
  /** The height and width of a crop after resizing: random in training, central otherwise. Default: `size`. */
  readonly crop?: readonly [number, number];
  /** Black pixels on each side, which a random crop may reach into. Default 0. */
  readonly padding?: number;
  /** Mirrors half of the images left to right, in training. Default false. */
  readonly flip?: boolean;
  /** Pixels are scaled to 0..1. `true` then standardises each channel by its fitted statistics; or give your own. */
  readonly normalize?: boolean | { readonly mean: readonly number[]; readonly std: readonly number[] };
}

const KIND = 'ImagePreprocessor';
const FIT = 'ImagePreprocessor.fit';

const side = z.int().min(1).max(4096);
const sides = z.tuple([side, side], 'expected [height, width]').optional();
const inputShape = z.tuple([side, side, z.int().min(1)], 'expected [height, width, channels]').optional();
const figures = z.strictObject({ mean: z.array(z.number()), std: z.array(z.number().positive()) });
const fitOptions = z.strictObject({
  col: z.string(),
  inputShape,
  size: sides,
  crop: sides,
  padding: z.int().min(0).max(4096).default(0),
  flip: z.boolean().default(false),
  normalize: z
    .union([z.boolean(), figures], 'expected true, false or { mean, std }, two lists with std above 0')
    .default(false),
});
const positive = z.int().positive();
const imageStepsSchema = z.object({
  shape: z.array(positive).length(3),
  crop: z.array(positive).length(2),
  padding: z.int().nonnegative(),
  flip: z.boolean(),
  mean: z.array(z.number()),
  deviation: z.array(z.number().positive()),
});
const preprocessorState = z.object({ column: z.string(), inputShape, steps: imageStepsSchema });

/** Resizes images in `transform`. Cropping, flipping and scaling happen each time an estimator reads them. */
export class ImagePreprocessor extends Transformer<ImageSource & { readonly steps: ImageSteps }> {
  static async fit(data: XShards, options: ImagePreprocessorOptions): Promise<ImagePreprocessor> {
    const schema = schemaToFit(data, FIT);
    const { col: column, inputShape, size, crop, padding, flip, normalize } = checkOptions(FIT, fitOptions, options);
    const source = { column, ...(inputShape && { inputShape }) };
    requireImages(schema, source, FIT);
    const [counts] = await summarise(data, [{ name: 'pixels', ...source, size, levels: normalize === true }]);
    const shape = commonShape(counts, column);
    const [height, width, channels] = shape;
    if (crop && (crop[0] > height + 2 * padding || crop[1] > width + 2 * padding)) {
      throw new RangeError(
        `${FIT}: a crop of ${crop.join('×')} does not fit in images of ${height}×${width} with a padding of ${padding}. Give a larger \`size\`.`,
      );
    }
    const steps = { shape, crop: crop ?? [height, width], padding, flip, ...scalesOf(normalize, counts, channels) };
    return new ImagePreprocessor(KIND, { ...source, steps });
  }

  static fromJSON(json: unknown): ImagePreprocessor {
    return new ImagePreprocessor(KIND, parseStored(KIND, preprocessorState, json));
  }

  static async load(path: string): Promise<ImagePreprocessor> {
    return new ImagePreprocessor(KIND, await readStored(KIND, preprocessorState, path));
  }

  /** The model's `inputShape`: height, width and channels. */
  get shape(): [number, number, number] {
    const { crop, shape } = this.state.steps;
    return [crop[0], crop[1], shape[2]];
  }

  async transform(data: XShards): Promise<XShards> {
    const { steps, ...source } = this.state;
    requireImages(schemaOf(data, 'ImagePreprocessor.transform'), source, 'ImagePreprocessor.transform');
    const state = {
      ...source,
      shape: steps.shape,
      steps: JSON.stringify(stored('ImageSteps', imageStepsSchema.parse(steps))),
    };
    return applyStep(data, { name: 'prepareImages', state });
  }
}

function requireImages(schema: Schema, { column, inputShape }: ImageSource, subject: string): void {
  const type = typesOf(schema).get(column);
  if (type && kindOf(type) === 'empty') throw new TypeError(`${subject}: column "${column}" holds only nulls.`);
  if (type && kindOf(type) === 'list' && !inputShape) {
    throw new TypeError(
      `${subject}: column "${column}" holds lists of numbers. Fit with their \`inputShape: [height, width, channels]\`.`,
    );
  }
  requireKinds(schema, [column], [inputShape ? 'list' : 'image'], subject);
}

function commonShape({ shapes: [shape, other] }: PixelCounts, column: string): readonly number[] {
  if (other) {
    const fix =
      shape[2] === other[2] ? 'Give the `size` to resize them to.' : 'Read them all with the same `channels` option.';
    throw new RangeError(
      `${FIT}: column "${column}" has images of ${shape.join('×')} and of ${other.join('×')}. ${fix}`,
    );
  }
  if (shape[2] > MAX_CHANNELS) {
    throw new RangeError(
      `${FIT}: column "${column}" has images of ${shape[2]} channels, past the limit of ${MAX_CHANNELS}. Channels come last in a shape.`,
    );
  }
  return shape;
}

function scalesOf(
  normalize: z.infer<typeof fitOptions>['normalize'],
  counts: PixelCounts,
  channels: number,
): Pick<ImageSteps, 'mean' | 'deviation'> {
  if (typeof normalize === 'boolean') {
    const scales = Array.from({ length: channels }, (_, channel) =>
      normalize ? channelScale(counts, channel) : { mean: 0, deviation: 1 },
    );
    return { mean: scales.map(({ mean }) => mean), deviation: scales.map(({ deviation }) => deviation) };
  }
  if (normalize.mean.length === channels && normalize.std.length === channels)
    return { mean: normalize.mean, deviation: normalize.std };
  throw new RangeError(
    `${FIT}: the images have ${channels} channels, so \`normalize\` needs that many values in both mean and std.`,
  );
}

/** Parses the `steps` field of a prepared image. It is validated because it may have come from a file. */
export function parseImageSteps(text: string, column: string): ImageSteps {
  return parseStored('ImageSteps', imageStepsSchema, JSON.parse(text), `The "steps" field of column "${column}"`);
}
