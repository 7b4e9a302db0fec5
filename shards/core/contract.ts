/** The messages about partitions that pass between the driver and the executors. */
import type { CallOptions } from '../../src/cluster/contract.ts';

export interface PartitionRef {
  /** The partition's name in its holder's store. */
  readonly key: string;
  readonly partition: number;
  readonly holder: number;
  /** If set, the reference is to these rows only. */
  readonly rows?: RowRange;
  /** For a partition that a shuffle has split, the index of the piece. */
  readonly piece?: number;
}

/** Includes the start and excludes the end. */
export type RowRange = readonly [number, number];

export interface BuildJob {
  readonly partition: number;
  /** The key to store the result under. */
  readonly output: string;
  readonly inputs: readonly PartitionRef[];
  readonly inputBytes: number;
}

export interface PartitionInfo {
  readonly rows: number;
  readonly bytes: number;
  /** An Arrow IPC stream without rows. */
  readonly schema: Uint8Array;
  readonly preview?: readonly PreviewRow[];
}

/** The text of a row's cells, by column. */
export type PreviewRow = ReadonlyMap<string, string>;

/** Calls some task on the given executor. */
export type TaskCall<Input, Result> = (input: Input, executorId: number, options: CallOptions) => Promise<Result>;

export function partitionKey(lineageId: string, partition: number): string {
  return `${lineageId}-${partition}`;
}
