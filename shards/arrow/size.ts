import type { Data, Table } from 'apache-arrow';
import { arrowLayoutOf } from './layout.ts';
import { columnsOf, tableBytes } from './table.ts';
import { NO_ROW } from './take.ts';

export const MAX_ROW_BYTES = 64 * 2 ** 20;

/** The buffers that a table keeps alive. They may be shared with other tables, and larger than the table's views. */
export function buffersOf(table: Table): ArrayBufferLike[] {
  const ofData = (data: Data): ArrayBufferLike[] => [
    ...[data.values, data.valueOffsets, data.nullBitmap, ...data.variadicBuffers].flatMap((view) => view?.buffer ?? []),
    ...[...data.children, ...(data.dictionary?.data ?? [])].flatMap(ofData),
  ];
  return table.data.flatMap(ofData);
}

export function checkRowSizes(table: Table): void {
  if (tableBytes(table) <= MAX_ROW_BYTES) return;
  const columns = columnsOf(table);
  const totals = new Float64Array(table.numRows);
  for (const [name, data] of columns) {
    const sizeOf = rangeSizer(data);
    for (let row = 0; row < totals.length; row++) {
      totals[row] += sizeOf(row, row + 1);
      if (totals[row] <= MAX_ROW_BYTES) continue;
      throw new RangeError(
        `Row ${row} exceeds the limit of ${MAX_ROW_BYTES / 2 ** 20} MiB a row at column "${name}". ` +
          'Split the value into several rows, or make it smaller.',
      );
    }
  }
}

/** The bytes that every row of the column takes, even with an empty text or list. */
export function leastRowBytes(data: Data): number {
  switch (arrowLayoutOf(data.type)) {
    case 'bytes':
    case 'list':
      return Int32Array.BYTES_PER_ELEMENT;
    case 'tensor':
      return data.stride * leastRowBytes(data.children[0]);
    case 'struct':
      return data.children.reduce((sum, child) => sum + leastRowBytes(child), 0);
    case 'bits':
      return 1 / 8;
    default:
      return data.stride * (data.values?.BYTES_PER_ELEMENT ?? 0);
  }
}

/** The bytes that `takeData` would allocate for these rows. */
export function bytesOfRows(data: Data, rows: Uint32Array): number {
  const least = leastRowBytes(data);
  if (data.children.length === 0 && arrowLayoutOf(data.type) !== 'bytes') return rows.length * least;
  const sizeOf = rangeSizer(data);
  return rows.reduce((sum, row) => sum + (row === NO_ROW ? least : Math.max(least, sizeOf(row, row + 1))), 0);
}

function rangeSizer(data: Data): (from: number, to: number) => number {
  const children = data.children.map(rangeSizer);
  const { valueOffsets, stride } = data;
  switch (arrowLayoutOf(data.type)) {
    case 'bytes':
      return (from, to) => valueOffsets[to] - valueOffsets[from];
    case 'list':
      return (from, to) => children[0](valueOffsets[from], valueOffsets[to]);
    case 'tensor':
      return (from, to) => children[0](from * stride, to * stride);
    case 'struct':
      return (from, to) => children.reduce((sum, child) => sum + child(from, to), 0);
    default: {
      const width = stride * (data.values?.BYTES_PER_ELEMENT ?? 0);
      return (from, to) => (to - from) * width;
    }
  }
}
