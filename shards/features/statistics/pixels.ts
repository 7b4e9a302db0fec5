import type { Table } from 'apache-arrow';
import type { ValueFaults } from '../faults.ts';
import { eachImage, type ImageSource } from '../images/column.ts';
import { resizeImage } from '../images/resize.ts';

export interface PixelOptions extends Omit<ImageSource, 'column'> {
  readonly size?: readonly number[];
  /** Whether to count levels, which means resizing every image. */
  readonly levels: boolean;
}

export interface PixelCounts {
  /** The first two distinct shapes after resizing, which is enough to tell that they differ. */
  readonly shapes: readonly (readonly number[])[];
  /** How often each of the 256 levels occurs in each channel. */
  readonly levels: Float64Array;
}

export const MAX_CHANNELS = 16;

export function countPixels(table: Table, options: PixelOptions & ImageSource, faults: ValueFaults): PixelCounts {
  const levels = new Float64Array(MAX_CHANNELS * 256);
  const shapes: number[][] = [];
  for (const [image] of eachImage(table, options, faults)) {
    const { height, width, channels } = image;
    const size = options.size ?? [height, width];
    shapes.push([...size, channels]);
    if (!options.levels) continue;
    const { pixels } = resizeImage(image, size);
    for (let pixel = 0; pixel < pixels.length; pixel += channels) {
      for (let c = 0; c < channels; c++) levels[c * 256 + pixels[pixel + c]]++;
    }
  }
  return { shapes: firstDistinct(shapes), levels };
}

export function mergePixelCounts(parts: readonly PixelCounts[]): PixelCounts {
  return {
    shapes: firstDistinct(parts.flatMap(({ shapes }) => shapes)),
    levels: parts.map(({ levels }) => levels).reduce((total, part) => total.map((count, bin) => count + part[bin])),
  };
}

function firstDistinct(shapes: PixelCounts['shapes']): PixelCounts['shapes'] {
  return [...new Map(shapes.map((shape) => [shape.join(), shape])).values()].slice(0, 2);
}

/**
 * A channel's statistics, for pixels scaled to 0..1. A constant channel gets a deviation of 1, so it normalises to 0.
 */
export function channelScale({ levels }: PixelCounts, channel: number): { mean: number; deviation: number } {
  const counts = levels.subarray(channel * 256, (channel + 1) * 256);
  const average = (term: (level: number) => number): number =>
    counts.reduce((sum, count, level) => sum + count * term(level), 0) / counts.reduce((sum, count) => sum + count);
  const mean = average((level) => level);
  return { mean: mean / 255, deviation: Math.sqrt(average((level) => (level - mean) ** 2)) / 255 || 1 };
}
