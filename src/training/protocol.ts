/** The training messages between the driver and the executors. All are plain data. */

import type { BackendChoice, BackendDescription, MatmulPrecision, Program } from '../backends/contract.ts';
import type { Member } from '../cluster/contract.ts';
import type { MetricSpec } from '../metrics/resolve.ts';
import type { OptimizerSpec } from '../optim/optimizer.ts';
import type { ReadableFloats } from '../storage/scratch.ts';
import type { AggregationOptions } from './aggregation/choose.ts';
import type { Neighbourhoods } from './aggregation/team.ts';
import type { BatchStatistics } from './batch-statistics.ts';
import type { BatchSource } from './batches.ts';
import type { MemoryClaim } from './memory-limit.ts';
import type { Phase, PhaseSpan } from './stopwatch.ts';

/** The driver's copy of one weight and its state. It does not depend on the cluster's size. */
export interface WeightState {
  readonly name: string;
  readonly shape: readonly number[];
  readonly values: Float32Array;
  /** Empty until the weight has been trained. */
  readonly optimizerState: readonly ReadableFloats[];
  /** By the key of their kind: see `extras.ts`. */
  readonly extras: Record<string, Float32Array>;
}

/** The part of a weight that lies in one rank's slice. */
export interface PieceBounds {
  readonly weight: number;
  readonly slice: number;
  /** Counted from the start of the weight. */
  readonly start: number;
  readonly length: number;
}

/** A contiguous range of one array. A range of values may span slices; any other lies within one piece. */
export interface WeightRange extends PieceBounds {
  /** 'values', the number of one of the optimizer's slots, or the key of an extra. */
  readonly array: string | number;
}

/** What stays fixed during a fit. */
export interface TrainingSetup {
  readonly program: Program;
  readonly backend: BackendChoice;
  readonly precision?: MatmulPrecision;
  readonly source: BatchSource;
  readonly optimizer: OptimizerSpec;
  readonly clipNorm?: number;
  readonly clipValue?: readonly [number, number];
  readonly batchSize: number;
  readonly microBatches: number;
  /** The scope that the driver requests. Absent when the model has no batch normalisation. */
  readonly batchStatistics?: BatchStatistics;
  readonly aggregation: AggregationOptions;
  readonly wire: 'float32' | 'bfloat16';
  /** Tallied on the training batches. */
  readonly metrics: readonly { readonly spec: MetricSpec; readonly output: number }[];
  readonly fromLogits: boolean;
  readonly driverMemory: MemoryClaim;
}

export interface ReplicaStart {
  readonly setup: TrainingSetup;
  readonly executorIds: readonly number[];
  readonly rank: number;
  /** Ranks with the same host try to share memory. */
  readonly host: string;
  /** For each weight, the keys of its extras. */
  readonly extras: readonly (readonly string[])[];
  /** Whether every row of every table must be up to date on every host, because the user's code may read it. */
  readonly keepsWholeTables?: boolean;
}

/** How an executor has set itself up. */
export interface ReplicaDescription {
  readonly backend: BackendDescription;
  readonly threads: number;
  readonly maxRows: number;
  readonly neighbourhoods: Neighbourhoods;
  /** Whether the executor receives the weights on behalf of all its neighbours. */
  readonly leads: boolean;
  /** The pieces whose optimizer state the executor holds. */
  readonly pieces: readonly PieceBounds[];
  /** Whether the executor repeats the whole update, and so holds every rank's optimizer state. */
  readonly holdsAllSlices: boolean;
  /** The scope that the executors agreed on. Absent when the model has no batch normalisation. */
  readonly batchStatistics?: BatchStatistics;
}

/** Steps that executors run without hearing from the driver. A block lies within one epoch. */
export interface Block {
  /** The steps and epochs completed before the block. */
  readonly iteration: number;
  readonly epoch: number;
  /** The block's starting offset in the epoch's sequence of rows. */
  readonly place: number;
  /** One learning rate for each step; their number is the block's length. */
  readonly rates: Float64Array;
  /** The moving average's decay at each step. */
  readonly decays?: Float64Array;
  /** The block ends early after a step whose loss is past one of these, or is not finite. */
  readonly lossBelow?: number;
  readonly lossAbove?: number;
  /** Whether all executors must end the block with the same optimizer state, so that one copy describes them all. */
  readonly settle: boolean;
  readonly traceSteps: readonly number[];
}

/** One rank's part in the steps of a block. */
export interface BlockShare {
  readonly tallies: readonly unknown[];
  readonly rows: number;
  readonly time: Record<Phase, number>;
  /** Over sockets. */
  readonly bytesSent: number;
}

export interface BlockReport extends BlockShare {
  readonly steps: number;
  /** The ranks' arrays add up to each step's loss. Absent on a rank that has nothing to add. */
  readonly losses?: Float64Array;
  readonly gradientNorm?: number;
  readonly spans: readonly PhaseSpan[];
}

export interface BlockOutcome {
  /** The executors that the reports come from. */
  readonly executors: readonly Member[];
  readonly reports: readonly BlockReport[];
  readonly seconds: number;
}

/** A rank's progress after a block was interrupted, as reported by that rank or by a neighbour. */
export interface StepsLogged extends Pick<BlockReport, 'losses' | 'gradientNorm'> {
  readonly rank: number;
  /** Steps finished since the replicas were opened. This and `share` are absent if the rank stopped mid-update. */
  readonly steps?: number;
  readonly share?: BlockShare;
}
