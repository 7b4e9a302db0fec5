/** A feed is data that has been validated against a model and packed as its tensors, ready to be read row by row. */

import type { Lineage } from '../core/lineage.ts';
import type { Census } from './census.ts';
import type { RecordLayout } from './layout.ts';

export type FeedData = Float32Array | Int32Array;

/** What the model expects of one input or label. */
export interface TensorRequirement {
  readonly name: string;
  readonly dtype: 'float32' | 'int32';
  /** The shape of one row. */
  readonly shape: readonly number[];
  /** When set, every value must be a whole number from 0 to `count - 1`. `owner` names the layer in the error. */
  readonly ids?: { readonly count: number; readonly owner: string };
  /** When set, the values index a table of `count` rows after the input or layer `through` casts them to float32. */
  readonly roundedIds?: { readonly count: number; readonly owner: string; readonly through: string };
  /** When set, every value must lie in this closed range, as the labels of a binary cross-entropy must. */
  readonly range?: readonly [number, number];
  /** When set, a single column of class indices is accepted too, and becomes one-hot. */
  readonly oneHot?: boolean;
  /** When set, the last axis is a distribution over mutually exclusive classes. */
  readonly exclusive?: boolean;
}

/** A tensor made from the inputs: 1 for each step of a sequence, or 0 where the step is padding. */
export interface MaskDemand extends TensorRequirement {
  /** A step is padding when all the values that one of these inputs has for it equal `padding`. */
  readonly sources: readonly { readonly input: number; readonly padding: number }[];
}

/** Identifies a feed on the executors. Plain data. */
export interface FeedHandle {
  readonly id: string;
  readonly layout: RecordLayout;
  /** For each partition, how many rows come before it. */
  readonly firstRows: readonly number[];
}

/** The driver's view of a feed. */
export interface Feed {
  readonly handle: FeedHandle;
  /** The partitions of records. They can be rebuilt after `release`, so other shards may derive from them. */
  readonly lineage: Lineage;
  /** Rows in each partition. */
  readonly sizes: readonly number[];
  readonly census: Census;
  /**
   * Puts each partition on its assigned executor among `executorIds`, moving it or rebuilding it from lineage. Rejects
   * with `ExecutorLostError` when one of those executors is lost.
   */
  place(executorIds: readonly number[]): Promise<void>;
  release(): Promise<void>;
}

/** Where a cursor copies rows to. */
export interface RowTargets {
  readonly inputs: readonly FeedData[];
  readonly labels: readonly FeedData[];
  /** Receives each row's sample weight times its class weight, or 1. */
  readonly weights?: Float32Array;
  /** Receives, for each group column, a number that is equal for equal keys in all partitions. */
  readonly groups?: readonly Float64Array[];
  /** If set, a cursor passes the location of in-memory records to `note` instead of copying them. The caller copies. */
  readonly copier?: {
    note(records: Int32Array, order: Uint32Array | undefined, from: number, count: number, targetRow: number): void;
  };
}

export interface CursorOptions {
  /** The row indices to visit, in order. Absent: the partition's own order. */
  readonly order?: Uint32Array;
  /** Set in training only. Seeds the random augmentations, together with the row's global index. */
  readonly augment?: { readonly seed: number; readonly epoch: number };
}

/** An executor's pass over one partition. Memory stays within the budget even with many cursors open. */
export interface RowCursor {
  /** Copies `count` rows, starting at index `from` of the order, to the targets' rows from `targetRow` on. */
  read(from: number, count: number, targets: RowTargets, targetRow: number): void;
  close(): void;
}
