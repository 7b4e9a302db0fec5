import { type Data, type DataType, type Field, type Table, Vector } from 'apache-arrow';
import { columnOf, flatNumbersOf, numbersOf } from '../columns/numbers.ts';
import type { ValueFaults } from '../faults.ts';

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

export interface ImageSource {
  readonly column: string;
  /** Height, width and channels, when the column holds lists of pixel values rather than images. */
  readonly inputShape?: readonly number[];
}

/** Yields each image with its row index. Missing images are reported to `faults` and skipped. */
export function* eachImage(
  table: Table,
  { column, inputShape }: ImageSource,
  faults: ValueFaults,
): Generator<[Image, number]> {
  const data = columnOf(table, column);
  const subject = `Column "${column}"`;
  if (!inputShape) {
    const imageAt = imagesOf(data, column);
    for (let row = 0; row < data.length; row++) {
      const image = imageAt(row);
      if (image) yield [image, row];
      else faults.add({ subject, ...MISSING_IMAGES });
    }
    return;
  }
  const [height, width, channels] = inputShape;
  const size = height * width * channels;
  const values = flatNumbersOf(data, size, subject, faults);
  faults.addWhere(values, Number.isNaN, { subject, found: 'missing pixel {value}', fix: MISSING_IMAGES.fix });
  faults.addWhere(values, (value) => !Number.isNaN(value) && value !== (value & 255), {
    subject,
    found: 'pixel {value} outside the whole numbers from 0 to 255',
    fix: 'Give the preprocessor the pixels before any scaling.',
  });
  const bytes = values instanceof Uint8Array ? values : new Uint8Array(values);
  for (let row = 0; row * size < bytes.length; row++) {
    yield [{ height, width, channels, pixels: bytes.subarray(row * size, (row + 1) * size) }, row];
  }
}
