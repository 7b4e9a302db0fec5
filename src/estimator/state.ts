import type { Validation } from '../../triggers/trigger.ts';
import type { EpochRecord, Scores, StepTime } from '../summary/events.ts';
import { RunRecord } from '../summary/run-record.ts';
import type { ReplicaDescription, WeightState } from '../training/protocol.ts';

/** What has been added up so far in the epoch under way. */
export interface EpochSoFar {
  /** Rows done, which is the place in the epoch's sequence. */
  rows: number;
  /** Over the steps whose loss was finite. */
  lossSum: number;
  lossRows: number;
  /** By the metric's settings, as JSON. */
  tallies: Record<string, unknown>;
  seconds: number;
  time: StepTime;
  bytesSent: number;
  validation?: Scores;
}

/** Where an estimator stands, apart from its weights. A checkpoint stores it as it is, so add fields only as optional. */
export interface TrainingState {
  iteration: number;
  epoch: number;
  epochEnded: boolean;
  loss?: number;
  elapsedSeconds: number;
  /** The partition sizes that `soFar.rows` refers to. */
  sizes: readonly number[];
  soFar: EpochSoFar;
  /** These two grow through `appended`. */
  epochs: readonly EpochRecord[];
  validations: readonly Validation[];
  /** The best value so far of the score that picks the best checkpoint. */
  best?: { score: string; value: number };
  /** Set while a fit is under way, so that a resume finishes that call instead of adding its `epochs` again. */
  unfinished?: { epochs?: number; lastEpoch?: number };
  /** Steps complete when the latest fit began that was not resumed. */
  fitStart?: number;
  /** What held for batch normalisation. Absent without it, and in checkpoints from when it was always local. */
  batchStatistics?: 'global' | 'local';
  /** Absent in checkpoints from when a frozen batch normalisation still took the statistics of each batch. */
  holdsFrozenStatistics?: true;
  /** What ready-made actions remember. A value is replaced, never changed. */
  actions: Record<string, unknown>;
}

/** What an estimator carries from one fit to the next. */
export interface EstimatorState {
  readonly record: RunRecord;
  standing: TrainingState;
  /** Each weight's optimizer state and extras. Its values are read from the model again. */
  weights?: readonly Omit<WeightState, 'values'>[];
  /** Other sets of values that actions keep, such as the best so far. They stay on the driver and go into checkpoints. */
  copies: Record<string, readonly Float32Array[]>;
  /** Whether the checkpoints in `modelDir` are this estimator's own. */
  ownsModelDir: boolean;
  /** What those of the last fit reported, in rank order. */
  executors?: readonly ReplicaDescription[];
}

export function rememberWeights(memory: EstimatorState, weights: readonly WeightState[]): void {
  memory.weights = weights.map(({ values: _, ...rest }) => rest);
}

export function freshEpoch(): EpochSoFar {
  const time = { data: 0, compute: 0, exchange: 0, update: 0 };
  return { rows: 0, lossSum: 0, lossRows: 0, tallies: {}, seconds: 0, time, bytesSent: 0 };
}

export function freshState(): EstimatorState {
  const counts = { iteration: 0, epoch: 0, epochEnded: false, elapsedSeconds: 0 };
  const standing = { ...counts, sizes: [], soFar: freshEpoch(), epochs: [], validations: [], actions: {} };
  return { record: new RunRecord(), standing, copies: {}, ownsModelDir: false };
}

/** A place within an epoch means nothing in other data, so with other partition sizes the epoch starts again. */
export function turnTo(standing: TrainingState, sizes: readonly number[]): void {
  if (String(standing.sizes) !== String(sizes)) standing.soFar = freshEpoch();
  standing.sizes = sizes;
}

/** Strictly better: neither a tie nor NaN wins, and any number beats nothing. */
export function isBetter(value: number, best: number | undefined, higherIsBetter: boolean): boolean {
  if (best === undefined || Number.isNaN(best)) return !Number.isNaN(value);
  return higherIsBetter ? value > best : value < best;
}
