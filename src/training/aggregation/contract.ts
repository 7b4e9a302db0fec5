/**
 * How the work of several executors becomes one model. An aggregation is made from plain options, on the driver and on
 * each executor alike. The step itself is the replica's, and the outer loop the estimator's.
 */
import type { Group } from '../collectives.ts';

/** What the driver knows when it chooses the length of a block. */
export interface BlockLimits {
  /** Steps complete. */
  readonly iteration: number;
  /** Steps until the epoch ends or a trigger can fire. A block must not be longer. */
  readonly toTrigger: number;
  /** The length that the clock suggests. No result may depend on it. */
  readonly byClock: number;
  readonly watchesLoss: boolean;
}

export interface BlockLength {
  readonly steps: number;
  /** Whether all executors end it with the same optimizer state, so that a snapshot can be taken. */
  readonly settle: boolean;
}

/** What an aggregation reads of a block. */
export interface BlockBounds extends BlockLength {
  /** Steps complete before it. */
  readonly iteration: number;
  readonly lossBelow?: number;
  readonly lossAbove?: number;
}

/** What training changes on one executor. */
export interface TrainedArrays {
  readonly weights: Float32Array;
  /** The optimizer's state, and whatever else follows the weights. */
  readonly history: readonly Float32Array[];
}

/** One executor's part in one block. */
export interface Aggregator {
  /** The ranks' arrays add up to each step's loss. Absent on a rank that has nothing to add. */
  readonly losses?: Float64Array;
  /** The rows over which this executor's next update takes its mean. */
  rowsOfUpdate(localRows: number, batchRows: number): number;
  /** After the update of a step, counted within the block. Gives a promise only when there is work to wait for. */
  finishStep(step: number, loss: number, localRows: number, batchRows: number): Promise<void> | undefined;
  /** The same on every rank, so that all stop on one step without asking the driver. */
  endsEarly(loss: number): boolean;
}

export interface Aggregation {
  /** Whether every update takes the gradients of all executors. Otherwise each steps as a cluster of one does. */
  readonly stepsTogether: boolean;
  blockLength(limits: BlockLimits): BlockLength;
  beginBlock(block: BlockBounds, group: Group, trained: TrainedArrays): Aggregator;
}
