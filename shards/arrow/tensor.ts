import { type Data, type DataType, Field, FixedSizeList, makeVector } from 'apache-arrow';
import { dataOf } from './layout.ts';

export type NumberArray = NodeJS.TypedArray;

/** A column that shares the array's memory. */
export function numberData(values: NumberArray): Data {
  const plain =
    values instanceof Uint8ClampedArray ? new Uint8Array(values.buffer, values.byteOffset, values.length) : values;
  return makeVector(plain as Float32Array).data[0];
}

export function tensorType(items: DataType, width: number): FixedSizeList {
  return new FixedSizeList(width, new Field('item', items, true));
}

/** A column with `width` consecutive values in each row. */
export function tensorData(values: NumberArray, width: number): Data {
  const items = numberData(values);
  return dataOf(tensorType(items.type, width), values.length / width, { children: [items] });
}

/** The part of a `tf.Tensor` that is read. */
export interface TensorLike {
  readonly shape: readonly number[];
  dataSync(): NumberArray;
}

export function isTensor(value: unknown): value is TensorLike {
  return typeof (value as TensorLike | null)?.dataSync === 'function';
}

/** Copies a tensor's values to serve as one cell. Any other value is returned unchanged. */
export function tensorAsCell(value: unknown): unknown {
  if (!isTensor(value)) return value;
  return value.shape.length === 0 ? value.dataSync()[0] : value.dataSync().slice();
}
