/** Lists of numbers that all have one length, as fixed-size lists. */
import { type Data, DataType } from 'apache-arrow';
import { dataOf, isListType, isNumeric, packBits } from './layout.ts';
import { NO_ROW, rowsWhere, takeData } from './take.ts';
import { tensorType } from './tensor.ts';

/** The one length of the lists at each depth: `ANY` where there is no list, and `UNEVEN` where there are several. */
export type ListShape = readonly number[];

const ANY = -1;
const UNEVEN = -2;

/** Whether it is numbers in lists, of which some have no length in their type. */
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

/** `shape` must be that of every list in `data`. */
export function asFixedLists(data: Data, [width, ...inner]: ListShape): Data {
  if (width === undefined) return data;
  const { length, nullCount } = data;
  const spread = (): Data => {
    const places = new Uint32Array(length * width).fill(NO_ROW);
    for (let row = 0; row < length; row++) {
      if (data.getValid(row)) for (let at = 0; at < width; at++) places[row * width + at] = startOf(data, row) + at;
    }
    return takeData(data.children[0], places);
  };
  const isDense = length > 0 && nullCount === 0 && startOf(data, 0) === 0 && data.children[0].length === length * width;
  const items = asFixedLists(isDense ? data.children[0] : spread(), inner);
  const validity = nullCount > 0 ? packBits(length, (row) => data.getValid(row)) : undefined;
  return dataOf(tensorType(items.type, width), length, { validity, children: [items] });
}
