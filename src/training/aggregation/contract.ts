/**
 * How the work of several executors is combined into one model. The driver and each executor build the same aggregation
 * from plain options. The replica owns the step itself, and the estimator owns the outer loop.
 */
import type { Group } from '../collectives.ts';

/** What the driver knows when it chooses the length of a block. */
export interface BlockLimits {
  /** The steps completed so far. */
  readonly iteration: number;
  /** Steps until the epoch ends or a trigger can fire. A block must not be longer. */
  readonly toTrigger: number;
  /** The length suggested by recent timings. No result may depend on it. */
  readonly byClock: number;
  readonly watchesLoss: boolean;
}

export interface BlockLength {
  readonly steps: number;
  /** Whether all executors end the block with the same optimizer state, so that a snapshot can be taken. */
  readonly settle: boolean;
}

/** What an aggregation reads of a block. */
export interface BlockBounds extends BlockLength {
  /** The steps completed before the block. */
  readonly iteration: number;
  readonly lossBelow?: number;
  readonly lossAbove?: number;
}

/** What training changes on one executor. */
export interface TrainedArrays {
  readonly weights: Float32Array;
  /** The optimizer's state, and the extras that depend on past steps. */
  readonly history: readonly Float32Array[];
}

/** One executor's part in one block. */
export interface Aggregator {
  /** Each step's loss, as `finishStep` records it: the whole batch's, or else this rank's share of it. */
  readonly losses: Float64Array;
  /** Whether this rank reports its `losses`. The driver adds up those that are reported. */
  readonly reportsLosses: boolean;
  /** The rows over which this executor's next update takes its mean. */
  rowsOfUpdate(localRows: number, batchRows: number): number;
  /** Called after each update; `step` counts from the block's start. Returns a promise only if there is a wait. */
  finishStep(step: number, loss: number, localRows: number, batchRows: number): Promise<void> | undefined;
  /** The same on every rank, so that all stop on one step without asking the driver. */
  endsEarly(loss: number): boolean;
}

export interface Aggregation {
  /** Whether every update uses the gradients of all executors. Otherwise each executor steps independently. */
  readonly stepsTogether: boolean;
  blockLength(limits: BlockLimits): BlockLength;
  beginBlock(block: BlockBounds, group: Group, trained: TrainedArrays): Aggregator;
}
