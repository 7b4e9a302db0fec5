import { Binary, Field, makeData, Struct, type Table } from 'apache-arrow';
import { withColumns } from '../../arrow/table.ts';
import { numberData } from '../../arrow/tensor.ts';
import { checkColumnMemory } from '../../core/memory-limit.ts';
import { dataFromKeys } from '../columns/arrow-source.ts';
import { eachImage, type ImageSource, STEPS_FIELD } from '../images/column.ts';
import { resizeImage } from '../images/resize.ts';
import { checkedLength, type PartitionContext } from './step.ts';

interface ImageState extends ImageSource {
  readonly shape: readonly number[];
  /** The `ImageSteps` to apply when the images are read, as JSON. */
  readonly steps: string;
}

export function prepareImages(table: Table, state: ImageState, { faults }: PartitionContext): Table {
  const { column, shape, steps } = state;
  const [height, width, channels] = shape;
  const size = height * width * channels;
  const length = table.numRows;
  checkColumnMemory(column, length, size, Uint8Array.BYTES_PER_ELEMENT);
  const pixels = new Uint8Array(checkedLength(length, size, column));
  for (const [image, row] of eachImage(table, state, faults)) {
    if (image.channels === channels) pixels.set(resizeImage(image, shape).pixels, row * size);
    else {
      faults.add({
        subject: `Column "${column}"`,
        found: `{image} without the ${channels} channels that the preprocessor was fitted on`,
        example: `one with ${image.channels}`,
        fix: 'Read all images with the same `channels` option.',
      });
    }
  }
  const valueOffsets = new Int32Array(length + 1).map((_, row) => row * size);
  const fields = Object.entries({
    height: numberData(new Int32Array(length).fill(height)),
    width: numberData(new Int32Array(length).fill(width)),
    channels: numberData(new Int32Array(length).fill(channels)),
    pixels: makeData({ type: new Binary(), length, valueOffsets, data: pixels }),
    [STEPS_FIELD]: dataFromKeys([steps], new Uint32Array(length), 'Utf8'),
  });
  const type = new Struct(fields.map(([name, data]) => new Field(name, data.type, true)));
  return withColumns(table, [
    [column, makeData({ type, length, nullCount: 0, children: fields.map(([, data]) => data) })],
  ]);
}
