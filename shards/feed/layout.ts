import type { ImageSteps } from '../features/images/steps.ts';

/**
 * A feed holds each row as one record of 32-bit words, with all its tensors, its weight and its groups. A shuffled read
 * then touches one contiguous range per row, and a partition can be streamed from a file without conversion.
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

/**
 * The record holds the first `stored` values, then `hot` indices. The remaining values are 0, or 1 at those indices.
 */
export interface TensorLayout {
  /** Values in one row of the tensor. */
  readonly width: number;
  /** The tensor's offset in the record, in words. */
  readonly at: number;
  readonly storage: 'float32' | 'int32' | 'uint8';
  readonly stored: number;
  readonly hot: number;
  /** For a prepared image, the steps that turn the stored bytes into the tensor. */
  readonly image?: ImageSteps;
}

/** Typed views of one buffer of records. */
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
