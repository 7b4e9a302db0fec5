import { hashBelow, hashWord } from '../hash.ts';

/**
 * The preprocessing that is deferred until a model reads the image. Until then images stay bytes, a quarter of the size
 * of floats, and each epoch can crop and flip them differently.
 */
export interface ImageSteps {
  /** Height, width and channels of the bytes. */
  readonly shape: readonly number[];
  /** Height and width of the result. */
  readonly crop: readonly number[];
  /** Black pixels around the image, which a crop may reach into. */
  readonly padding: number;
  readonly flip: boolean;
  /** Per channel, of pixels scaled to 0..1. */
  readonly mean: readonly number[];
  readonly deviation: readonly number[];
}

/** `draw` is the hash that picks a random crop and flip. Without it the crop is central and nothing is flipped. */
type ImageRenderer = (
  bytes: Uint8Array,
  from: number,
  target: Float32Array | Int32Array,
  to: number,
  draw?: number,
) => void;

export function imageRenderer({ shape, crop, padding, flip, mean, deviation }: ImageSteps): ImageRenderer {
  const [height, width, channels] = shape;
  const [cropHeight, cropWidth] = crop;
  const levels = new Float32Array(channels * 256).map((_, i) => ((i & 255) / 255 - mean[i >> 8]) / deviation[i >> 8]);
  const corner = (spare: number, draw: number | undefined, axis: number): number =>
    draw === undefined ? spare >> 1 : hashBelow(spare + 2 * padding + 1, hashWord(draw, axis)) - padding;

  return (bytes, from, target, to, draw) => {
    const top = corner(height - cropHeight, draw, 0);
    const left = corner(width - cropWidth, draw, 1);
    const mirrored = flip && draw !== undefined && hashBelow(2, hashWord(draw, 2)) === 1;
    let out = to;
    for (let y = top; y < top + cropHeight; y++) {
      for (let i = 0; i < cropWidth; i++) {
        const x = left + (mirrored ? cropWidth - 1 - i : i);
        const inside = y >= 0 && y < height && x >= 0 && x < width;
        const pixel = from + (y * width + x) * channels;
        for (let c = 0; c < channels; c++) target[out++] = levels[(c << 8) + (inside ? bytes[pixel + c] : 0)];
      }
    }
  };
}
