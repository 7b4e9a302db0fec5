import { elementCount, shapeAt } from '../../plan/shapes.ts';
import type { Binding, BufferKind } from './graph.ts';

export type BufferData = Float32Array | Int32Array | BigInt64Array | Uint8Array;

const ARRAYS = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array, bool: Uint8Array };

/** The memory behind a runner's graph. What the runner does not provide is allocated once, for the most rows. */
export class Buffers {
  readonly #maxRows: number;
  readonly #arrays = new Map<string, BufferData>();

  constructor(maxRows: number) {
    this.#maxRows = maxRows;
  }

  provide(kind: BufferKind, arrays: readonly BufferData[]): void {
    for (const [index, array] of arrays.entries()) this.#arrays.set(`${kind} ${index}`, array);
  }

  /** The part of a binding's buffer that a run over `rows` rows uses. */
  view({ kind, index, dtype, shape }: Binding, rows: number): BufferData {
    if (kind === 'rows') return BigInt64Array.of(BigInt(rows));
    const key = `${kind} ${index}`;
    const array = this.#arrays.get(key) ?? new ARRAYS[dtype](elementCount(shapeAt(shape, this.#maxRows)));
    this.#arrays.set(key, array);
    return array.subarray(0, elementCount(shapeAt(shape, rows)));
  }
}
