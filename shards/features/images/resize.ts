import type { Image } from './column.ts';

/**
 * Bilinear resize. The filter widens when shrinking, so that every source pixel counts and fine detail does not alias.
 * A native library is not used because its output may vary with its version and the processor, and a lost partition
 * must be rebuilt identically on any executor.
 */
export function resizeImage(image: Image, [height, width]: readonly number[]): Image {
  if (image.height === height && image.width === width) return image;
  const { channels } = image;
  const shorter = resample(image.pixels, 1, image.height, height, image.width * channels);
  const resized = resample(shorter, height, image.width, width, channels);
  return { height, width, channels, pixels: new Uint8Array(new Uint8ClampedArray(resized).buffer) };
}

/** Resamples the middle axis of an array of shape [outer, from, inner] to the length `to`. */
function resample(
  source: Uint8Array | Float32Array,
  outer: number,
  from: number,
  to: number,
  inner: number,
): Float32Array {
  const result = new Float32Array(outer * to * inner);
  const scale = from / to;
  const reach = Math.max(scale, 1);
  for (let position = 0; position < to; position++) {
    const centre = (position + 0.5) * scale - 0.5;
    const first = Math.max(Math.ceil(centre - reach), 0);
    const last = Math.min(Math.floor(centre + reach), from - 1);
    const weights = Array.from({ length: last - first + 1 }, (_, tap) => 1 - Math.abs(first + tap - centre) / reach);
    const total = weights.reduce((sum, weight) => sum + weight);
    for (let tap = 0; tap < weights.length; tap++) {
      const weight = weights[tap] / total;
      for (let line = 0; line < outer; line++) {
        const read = (line * from + first + tap) * inner;
        const write = (line * to + position) * inner;
        for (let i = 0; i < inner; i++) result[write + i] += weight * source[read + i];
      }
    }
  }
  return result;
}
