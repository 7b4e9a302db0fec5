import type { Table } from 'apache-arrow';
import { flatNumbersOf } from '../columns/lists.ts';
import { columnOf } from '../columns/numbers.ts';
import type { Faults } from '../faults.ts';
import { type Image, imagesOf, MISSING_IMAGES } from './column.ts';

export interface ImageSource {
  readonly column: string;
  /** Height, width and channels, when the column holds lists of pixel values rather than images. */
  readonly inputShape?: readonly number[];
}

/** Yields each image with its row index. Missing images are reported to `faults` and skipped. */
export function* eachImage(
  table: Table,
  { column, inputShape }: ImageSource,
  faults: Faults,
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
