/** Converts lists of numbers that all have the same length to fixed-size lists. */
import { type Data, DataType } from 'apache-arrow';
import { dataOf, isListType, isNumeric, packBits } from './layout.ts';
import { NO_ROW, rowsWhere, takeData } from './take.ts';
import { tensorType } from './tensor.ts';

/** The lists' length at each depth: `ANY` if there are no lists, and `UNEVEN` if their lengths differ. */
export type ListShape = readonly number[];

const ANY = -1;
const UNEVEN = -2;

/** Whether the type is a list of numbers, perhaps nested, with at least one level of variable length. */
export function mayBeTensor(type: DataType): boolean {
  const levels: DataType[] = [];
  let inner = type;
  for (; isListType(inner); inner = inner.children[0].type) levels.push(inner);
  return isNumeric(inner) && levels.some((level) => DataType.isList(level));
}

function startOf({ valueOffsets, stride, type }: Data, row: number): number {
  return DataType.isList(type) ? valueOffsets[row] : row * stride;
}

export function commonLength(left: number, right: number): number {
  return left === ANY || left === right ? right : right === ANY ? left : UNEVEN;
}

export function listShapeOf(data: Data): ListShape {
  if (!isListType(data.type)) return [];
  let length = ANY;
  for (let row = 0; row < data.length; row++) {
    if (data.getValid(row)) length = commonLength(length, startOf(data, row + 1) - startOf(data, row));
  }
  const [items] = data.children;
  if (!isListType(items.type)) return [length];
  // The items below a null row mean nothing, so they must not count.
  const present = rowsWhere(data.length, (row) => data.getValid(row));
  return [length, ...listShapeOf(takeData(data, present).children[0])];
}

/** Every list in `data` must have the given shape. */
export function asFixedLists(data: Data, [width, ...inner]: ListShape): Data {
  if (width === undefined) return data;
  const { length, nullCount } = data;
  const spread = (): Data => {
    const itemIndices = new Uint32Array(length * width).fill(NO_ROW);
    for (let row = 0; row < length; row++) {
      if (data.getValid(row))
        for (let at = 0; at < width; at++) itemIndices[row * width + at] = startOf(data, row) + at;
    }
    return takeData(data.children[0], itemIndices);
  };
  const isDense = length > 0 && nullCount === 0 && startOf(data, 0) === 0 && data.children[0].length === length * width;
  const items = asFixedLists(isDense ? data.children[0] : spread(), inner);
  const validity = nullCount > 0 ? packBits(length, (row) => data.getValid(row)) : undefined;
  return dataOf(tensorType(items.type, width), length, { validity, children: [items] });
}
