import type { Port } from '../../plan/plan.ts';
import { elementCount, shapeAt } from '../../plan/shapes.ts';
import type { Signature, TensorData } from '../../plan/signature.ts';
import type { Binder, BoundKind } from './lower/plan.ts';
import { alignedArray } from './system/memory.ts';

const OF_A_WEIGHT = new Set<BoundKind>(['weight', 'gradient', 'assigned', 'sparseIds', 'sparseRows']);

/** Tests put guard pages around these too. */
export type ArrayAllocator = (dtype: 'float32' | 'int32', length: number) => TensorData;

const plainArray: ArrayAllocator = (dtype, length) =>
  dtype === 'int32' ? alignedArray(Int32Array, length) : alignedArray(Float32Array, length);

/** The arrays through which a runner and its code talk. What the runner does not provide is made for the most rows. */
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

  /** Gives each weight its stretch of a flat vector. */
  provide(kind: BoundKind, flat: Float32Array): void {
    for (const [index, { offset, size }] of this.#signature.weights.entries()) {
      if (offset + size <= flat.length) this.#arrays.set(`${kind} ${index}`, flat.subarray(offset, offset + size));
    }
  }

  find(kind: BoundKind, index: number): TensorData | undefined {
    return this.#arrays.get(`${kind} ${index}`);
  }

  array<Data extends TensorData>({ kind, index, value: { dtype, shape } }: Port<BoundKind>): Data {
    const array =
      this.find(kind, index) ??
      this.#allocate(dtype === 'float32' ? dtype : 'int32', elementCount(shapeAt(shape, this.#maxRows)));
    this.#arrays.set(`${kind} ${index}`, array);
    return array as Data;
  }

  readonly bind: Binder = (port) => {
    const { kind, index } = port;
    return {
      name: `${kind} ${OF_A_WEIGHT.has(kind) ? this.#signature.weights[index].name : index}`,
      array: this.array(port),
    };
  };
}
