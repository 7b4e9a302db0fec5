import { type Data, type DataType, type Field, Vector } from 'apache-arrow';
import { numbersOf } from '../columns/numbers.ts';

/** Row-major, channels last. */
export interface Image {
  readonly height: number;
  readonly width: number;
  readonly channels: number;
  readonly pixels: Uint8Array;
}

/**
 * The field that `ImagePreprocessor` adds. It is data rather than metadata, so it survives every operation and file.
 */
export const STEPS_FIELD = 'steps';

export function fieldIndex(type: DataType, name: string): number {
  return type.children.findIndex((field: Field) => field.name === name);
}

/** Reads a struct column of `height`, `width`, `channels` and `pixels`. A missing image is `undefined`. */
export function imagesOf(data: Data, column: string): (row: number) => Image | undefined {
  const field = (name: string): Data => {
    const child = data.children[fieldIndex(data.type, name)];
    if (child) return child;
    throw new TypeError(`Column "${column}" has no field "${name}". An image has height, width, channels and pixels.`);
  };
  const [heights, widths, channelCounts] = ['height', 'width', 'channels'].map((name) => numbersOf(field(name)));
  const allPixels = new Vector([field('pixels')]);
  return (row) => {
    const pixels: unknown = data.getValid(row) ? allPixels.get(row) : null;
    if (pixels === null) return undefined;
    const [height, width, channels] = [heights[row], widths[row], channelCounts[row]];
    if (pixels instanceof Uint8Array && pixels.length > 0 && pixels.length === height * width * channels) {
      return { height, width, channels, pixels };
    }
    throw new RangeError(
      `Column "${column}" has an image of ${height}×${width}×${channels} whose "pixels" field does not hold that many bytes.`,
    );
  };
}

export const MISSING_IMAGES = { found: 'missing {image}', fix: 'Drop those rows with dropNulls().' };
