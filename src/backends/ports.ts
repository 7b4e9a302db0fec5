import { type DType, type InputKind, type Port, type ResultKind, ROWS, type Shape } from '../plan/plan.ts';
import { elementCount, shapeAt } from '../plan/shapes.ts';
import type { Signature, TensorData, TensorSlot } from '../plan/signature.ts';
import type { BatchBuffers } from './contract.ts';

/** The plan's kinds of port, plus the row count, each row's index in the global batch, and each random draw's key. */
export type BoundKind = InputKind | ResultKind | 'rows' | 'positions' | 'key';

/** Returns a port's array, and the name under which `explain` lists it. */
export type Binder = (port: Port<BoundKind>) => { readonly name: string; readonly array: TensorData };

export type ArrayAllocator = (dtype: 'float32' | 'int32', length: number) => TensorData;

const plainArray: ArrayAllocator = (dtype, length) => new (dtype === 'int32' ? Int32Array : Float32Array)(length);

const INDEXED_BY_WEIGHT = new Set<BoundKind>(['weight', 'gradient', 'assigned', 'sparseIds', 'sparseRows']);

/** The input and output arrays of a runner. Any that is not provided is allocated on first use, for `maxRows` rows. */
export class Ports {
  readonly #signature: Signature;
  readonly #maxRows: number;
  readonly #allocate: ArrayAllocator;
  readonly #arrays = new Map<string, TensorData>();

  constructor(signature: Signature, maxRows: number, allocate = plainArray) {
    this.#signature = signature;
    this.#maxRows = maxRows;
    this.#allocate = allocate;
  }

  /** Binds each weight's port of this kind to that weight's range of a flat vector. */
  provide(kind: BoundKind, flat: Float32Array): void {
    for (const [index, { offset, size }] of this.#signature.weights.entries()) {
      if (offset + size <= flat.length) this.#arrays.set(`${kind} ${index}`, flat.subarray(offset, offset + size));
    }
  }

  find(kind: BoundKind, index: number): TensorData | undefined {
    return this.#arrays.get(`${kind} ${index}`);
  }

  array<Data extends TensorData>(kind: BoundKind, dtype: DType, shape: Shape, index = 0): Data {
    const array =
      this.find(kind, index) ??
      this.#allocate(dtype === 'float32' ? dtype : 'int32', elementCount(shapeAt(shape, this.#maxRows)));
    this.#arrays.set(`${kind} ${index}`, array);
    return array as Data;
  }

  /** The part of a port's array that a run over `rows` rows uses. */
  view<Data extends TensorData>(port: Port<BoundKind>, rows: number): Data {
    return this.bind(port).array.subarray(0, elementCount(shapeAt(port.value.shape, rows))) as Data;
  }

  batch(): BatchBuffers {
    const arraysOf = (kind: BoundKind, slots: readonly TensorSlot[]): TensorData[] =>
      slots.map(({ dtype, shape }, index) => this.array(kind, dtype, [ROWS, ...shape], index));
    return { inputs: arraysOf('input', this.#signature.inputs), labels: arraysOf('label', this.#signature.labels) };
  }

  readonly bind: Binder = ({ kind, index, value }) => ({
    name: `${kind} ${INDEXED_BY_WEIGHT.has(kind) ? this.#signature.weights[index].name : index}`,
    array: this.array(kind, value.dtype, value.shape, index),
  });
}

export function checkRows(rows: number, maxRows: number): void {
  if (!Number.isInteger(rows) || rows < 1 || rows > maxRows) {
    throw new RangeError(`This runner takes from 1 to ${maxRows} rows at a time, but was given ${rows}.`);
  }
}

/** Caches the result of `make` for each row count. */
export function perRowCount<T>(make: (rows: number) => T): (rows: number) => T {
  const cache: T[] = [];
  return (rows) => {
    cache[rows] ??= make(rows);
    return cache[rows];
  };
}
