import type { ImageSteps } from '../features/images/steps.ts';

/**
 * A feed holds each row as one record of 32-bit words, with all its tensors, its weight and its groups. A shuffled read
 * then touches one place in memory a row, and a partition streams from a file as it lies in memory.
 */
export interface RecordLayout {
  readonly words: number;
  readonly inputs: readonly TensorLayout[];
  /** The labels, then the masks. */
  readonly labels: readonly TensorLayout[];
  /** Absent when every row weighs 1. */
  readonly weightAt?: number;
  /** Each group is a double, in two words. */
  readonly groupsAt: readonly number[];
}

/** The first `stored` values lie in the record. The rest are 0, but for a 1 at each of `hot` places that follow them. */
export interface TensorLayout {
  /** Values in one row of the tensor. */
  readonly width: number;
  /** The word at which it starts. */
  readonly at: number;
  readonly storage: 'float32' | 'int32' | 'uint8';
  readonly stored: number;
  readonly hot: number;
  /** What turns the stored bytes into the tensor, when they are a prepared image. */
  readonly image?: ImageSteps;
}

/** The same records, seen as each type that they hold. */
export interface Records {
  readonly float32: Float32Array;
  readonly int32: Int32Array;
  readonly uint8: Uint8Array;
}

/** The only column of a feed's partitions. */
export const RECORD_COLUMN = 'record';

export function viewRecords(int32: Int32Array): Records {
  const { buffer, byteOffset, length } = int32;
  return {
    int32,
    float32: new Float32Array(buffer, byteOffset, length),
    uint8: new Uint8Array(buffer, byteOffset, length * 4),
  };
}

export function recordWords({ storage, stored, hot }: Pick<TensorLayout, 'storage' | 'stored' | 'hot'>): number {
  return (storage === 'uint8' ? Math.ceil(stored / 4) : stored) + hot;
}
