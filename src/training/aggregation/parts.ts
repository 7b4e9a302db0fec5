import type { SparseGradient } from '../../backends/contract.ts';
import type { TensorData } from '../../plan/signature.ts';
import { CACHE_LINE_BYTES } from '../../platform/cache-line.ts';

/** Where an executor finds one rank's part of a step, apart from the dense gradients. */
export interface RankPart {
  /** The objective, then the number of ids for each table. */
  readonly header: Float64Array;
  /** That rank's share of the new moving statistics. */
  readonly state: Float32Array;
  readonly tables: readonly TableBuffer[];
}

/** The buffer for the ids and rows of one table's gradient. Its layout depends only on the number of ids. */
export class TableBuffer {
  readonly #width: number;
  readonly #reserve: (bytes: number) => ArrayBuffer;
  /** Cached by count. A rank's share of a batch varies by only a few rows, so later steps create no views. */
  readonly #views = new Map<number, SparseGradient>();

  constructor(width: number, reserve: (bytes: number) => ArrayBuffer = privateBuffer()) {
    this.#width = width;
    this.#reserve = reserve;
  }

  viewOf(count: number): SparseGradient {
    let view = this.#views.get(count);
    if (!view) {
      const rowsStart = Math.ceil((4 * count) / CACHE_LINE_BYTES) * CACHE_LINE_BYTES;
      const buffer = this.#reserve(rowsStart + 4 * count * this.#width);
      view = { ids: new Int32Array(buffer, 0, count), rows: new Float32Array(buffer, rowsStart, count * this.#width) };
      this.#views.set(count, view);
    }
    return view;
  }
}

/** An unshared buffer that grows on demand. Growing replaces it with zeros. */
export function privateBuffer(): (bytes: number) => ArrayBuffer {
  let buffer = new ArrayBuffer(0);
  return (bytes) => {
    if (buffer.byteLength < bytes) buffer = new ArrayBuffer(2 * bytes);
    return buffer;
  };
}

/** A rank's gradient of a table, once its header is in place. */
export function rowsIn({ header, tables }: RankPart, table: number): SparseGradient {
  return tables[table].viewOf(header[1 + table]);
}

export function concatenateAs<Data extends TensorData>(Type: new (length: number) => Data, parts: TensorData[]): Data {
  const all = new Type(parts.reduce((total, { length }) => total + length, 0));
  for (let index = 0, filled = 0; index < parts.length; filled += parts[index++].length) all.set(parts[index], filled);
  return all;
}
