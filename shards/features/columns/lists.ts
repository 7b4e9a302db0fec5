import { type Data, DataType } from 'apache-arrow';
import type { Faults } from '../faults.ts';
import { isList } from './kind.ts';
import { numbersOf } from './numbers.ts';
import { wrongLength } from './source.ts';

/**
 * Flattens a column of numbers or lists, row-major with `width` values per row. A null row is filled with NaN. Rows of
 * another length are reported to `faults`, and the result is then empty.
 */
export function flatNumbersOf(data: Data, width: number, subject: string, faults: Faults): ArrayLike<number> {
  if (!isList(data.type)) return numbersOf(data);
  const { leaf, bounds, absent } = descend(data);
  let fits = true;
  for (let row = 0; row < data.length; row++) {
    const length = bounds[row + 1] - bounds[row];
    if (absent[row] || length === width) continue;
    fits = false;
    faults.add(wrongLength(subject, width, length));
  }
  if (!fits) return [];
  const values = numbersOf(leaf.slice(bounds[0], bounds[data.length] - bounds[0]));
  if (!absent.includes(1)) return values;
  const padded = new Float64Array(data.length * width).fill(Number.NaN);
  for (let row = 0; row < data.length; row++) {
    if (absent[row]) continue;
    for (let i = 0; i < width; i++) padded[row * width + i] = values[bounds[row] - bounds[0] + i];
  }
  return padded;
}

/** Row r's values are `leaf` from `bounds[r]` to `bounds[r + 1]`. A null list at any depth makes its row absent. */
function descend(data: Data): { leaf: Data; bounds: Uint32Array; absent: Uint8Array } {
  let bounds = new Uint32Array(data.length + 1).map((_, row) => row);
  const absent = new Uint8Array(data.length);
  let level = data;
  for (; isList(level.type); level = level.children[0]) {
    if (level.nullCount > 0) {
      for (let row = 0; row < data.length; row++) {
        for (let i = bounds[row]; i < bounds[row + 1]; i++) if (!level.getValid(i)) absent[row] = 1;
      }
    }
    const { type, valueOffsets } = level;
    bounds = bounds.map((index) => (DataType.isFixedSizeList(type) ? index * type.listSize : valueOffsets[index]));
  }
  return { leaf: level, bounds, absent };
}
