/**
 * Partitions are Arrow tables held by executors. The driver holds only their sizes, their whereabouts and a recipe
 * for making each again. These are the messages between the two sides.
 */
import type { CallOptions } from '../../src/cluster/contract.ts';

export interface PartitionRef {
  /** The partition's name in its holder's store. */
  readonly key: string;
  readonly partition: number;
  readonly holder: number;
  /** When set, only these rows are meant. */
  readonly rows?: RowRange;
  /** For a partition that a shuffle has cut up: the piece that is meant. */
  readonly piece?: number;
}

/** From the first row up to, but without, the second. */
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
