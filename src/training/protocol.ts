/** What the driver and the executors say to each other about training. All of it is plain data. */

import type { BackendChoice, BackendDescription, Precision, Program } from '../backends/contract.ts';
import type { MetricSpec } from '../metrics/resolve.ts';
import type { OptimizerSpec } from '../optim/optimizer.ts';
import type { AggregationOptions } from './aggregation/choose.ts';
import type { Neighbourhoods } from './aggregation/team.ts';
import type { BatchStatistics } from './batch-statistics.ts';
import type { BatchSource } from './batches.ts';
import type { Phase, PhaseSpan } from './stopwatch.ts';

/** All that training knows about one weight, or about a stretch of it. It does not depend on the cluster's size. */
export interface TrainedValues {
  readonly values: Float32Array;
  /** Empty until the weight has been trained. */
  readonly optimizerState: readonly Float32Array[];
  /** By the key of their kind: see `extras.ts`. */
  readonly extras: Record<string, Float32Array>;
}

export interface WeightState extends TrainedValues {
  readonly name: string;
  readonly shape: readonly number[];
}

export interface PieceState extends TrainedValues {
  readonly weight: number;
  /** Counted from the start of the weight. */
  readonly start: number;
}

/** What stays fixed during a fit. */
export interface TrainingSetup {
  readonly program: Program;
  readonly backend: BackendChoice;
  readonly precision?: Precision;
  readonly source: BatchSource;
  readonly optimizer: OptimizerSpec;
  readonly clipNorm?: number;
  readonly clipValue?: readonly [number, number];
  readonly batchSize: number;
  readonly microBatches: number;
  /** What the driver asks for. Absent when the model takes none. */
  readonly batchStatistics?: BatchStatistics;
  readonly aggregation: AggregationOptions;
  readonly wire: 'float32' | 'bfloat16';
  /** Tallied on the training batches. */
  readonly metrics: readonly { readonly spec: MetricSpec; readonly output: number }[];
  readonly fromLogits: boolean;
}

export interface ReplicaStart {
  readonly setup: TrainingSetup;
  readonly executorIds: readonly number[];
  readonly rank: number;
  /** Ranks with the same one try to share memory. */
  readonly host: string;
  /** The whole flat vector. */
  readonly weights: Float32Array;
  /** For each trained weight, the state of the stretch that this rank may have to update. */
  readonly pieces: readonly Omit<PieceState, 'values'>[];
}

/** How an executor has set itself up. */
export interface ReplicaDescription {
  readonly backend: BackendDescription;
  readonly threads: number;
  readonly maxRows: number;
  readonly neighbourhoods: Neighbourhoods;
  /** What the executors have agreed on. Absent when the model takes none. */
  readonly batchStatistics?: BatchStatistics;
}

/** Steps that executors run without hearing from the driver. A block lies within one epoch. */
export interface Block {
  /** Steps and epochs complete before it. */
  readonly iteration: number;
  readonly epoch: number;
  /** Where it starts in the epoch's sequence of rows. */
  readonly place: number;
  /** One learning rate for each step; their number is the block's length. */
  readonly rates: Float64Array;
  /** The moving average's decay at each step. */
  readonly decays?: Float64Array;
  /** The block ends early after a step whose loss is past one of these, or is not finite. */
  readonly lossBelow?: number;
  readonly lossAbove?: number;
  /** Whether all executors must end it with the same optimizer state, so that one copy describes them all. */
  readonly settle: boolean;
  readonly traceSteps: readonly number[];
}

export interface BlockReport {
  readonly steps: number;
  /** The ranks' arrays add up to each step's loss. Absent on a rank that has nothing to add. */
  readonly losses?: Float64Array;
  readonly gradientNorm?: number;
  readonly tallies: readonly unknown[];
  readonly rows: number;
  readonly time: Record<Phase, number>;
  /** Over sockets. */
  readonly bytesSent: number;
  readonly spans: readonly PhaseSpan[];
}
