import { type Data, Float64, makeData } from 'apache-arrow';

/** Arrow counts the values of a list column in 32 bits. */
const MAX_VALUES = 2 ** 31 - 1;

/** NaN becomes null. */
export function nullableData(values: Float64Array): Data {
  const nullBitmap = new Uint8Array((values.length + 7) >> 3);
  let nullCount = 0;
  for (let row = 0; row < values.length; row++) {
    if (Number.isNaN(values[row])) nullCount++;
    else nullBitmap[row >> 3] |= 1 << (row & 7);
  }
  return makeData({ type: new Float64(), data: values, nullBitmap, nullCount });
}

/** The length of the array for `rows` lists of `width` values. */
export function roomFor(rows: number, width: number, column: string): number {
  if (rows * width <= MAX_VALUES) return rows * width;
  throw new RangeError(
    `Column "${column}" would hold ${rows} rows of ${width} values in one partition, past the limit of ${MAX_VALUES} values. ` +
      'Repartition the data into more partitions, or make the rows narrower.',
  );
}
