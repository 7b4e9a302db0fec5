import type { Validation } from '../../triggers/trigger.ts';
import type { EpochRecord, Scores, StepTime } from '../summary/events.ts';
import { RunRecord } from '../summary/run-record.ts';
import type { ReplicaDescription, WeightState } from '../training/protocol.ts';

/** The running totals of the current epoch. */
export interface EpochSoFar {
  /** Rows done, which is also the offset into the epoch's order of rows. */
  rows: number;
  /** Over the steps whose loss was finite. */
  lossSum: number;
  lossRows: number;
  /** Keyed by the metric's settings, as JSON. */
  tallies: Record<string, unknown>;
  seconds: number;
  time: StepTime;
  bytesSent: number;
  validation?: Scores;
}

/** An estimator's counters and history. A checkpoint stores this object as it is, so new fields must be optional. */
export interface TrainingState {
  iteration: number;
  epoch: number;
  epochEnded: boolean;
  loss?: number;
  elapsedSeconds: number;
  /** The partition sizes that `soFar.rows` refers to. */
  sizes: readonly number[];
  soFar: EpochSoFar;
  /** `epochs` and `validations` grow through `appended`. */
  epochs: readonly EpochRecord[];
  validations: readonly Validation[];
  /** The best value so far of the score that picks the best checkpoint. */
  best?: { score: string; value: number };
  /** Set while a fit is under way, so that a resume finishes that call instead of adding its `epochs` again. */
  unfinished?: { epochs?: number; lastEpoch?: number };
  /** The step count at the start of the latest fit that was not a resume. */
  fitStart?: number;
  /** Absent without batch normalisation, and in old checkpoints, whose statistics were always local. */
  batchStatistics?: 'global' | 'local';
  /** Absent in old checkpoints, in which frozen batch normalisation still used each batch's statistics. */
  holdsFrozenStatistics?: true;
  /** The state of built-in actions. Values are replaced, never mutated. */
  actions: Record<string, unknown>;
}

/** What an estimator carries from one fit to the next. */
export interface EstimatorState {
  readonly record: RunRecord;
  training: TrainingState;
  /** Each weight's optimizer state and extras. Its values are read from the model again. */
  weights?: readonly Omit<WeightState, 'values'>[];
  /** Copies of the weights that actions keep, such as the best so far. They stay on the driver and are checkpointed. */
  copies: Record<string, readonly Float32Array[]>;
  /** Whether the checkpoints in `modelDir` are this estimator's own. */
  ownsModelDir: boolean;
  /** What the executors of the last fit reported, in rank order. */
  executors?: readonly ReplicaDescription[];
}

export function rememberWeights(state: EstimatorState, weights: readonly WeightState[]): void {
  state.weights = weights.map(({ values: _, ...rest }) => rest);
}

export function freshEpoch(): EpochSoFar {
  const time = { data: 0, compute: 0, exchange: 0, update: 0 };
  return { rows: 0, lossSum: 0, lossRows: 0, tallies: {}, seconds: 0, time, bytesSent: 0 };
}

export function freshState(): EstimatorState {
  const counts = { iteration: 0, epoch: 0, epochEnded: false, elapsedSeconds: 0 };
  const training = { ...counts, sizes: [], soFar: freshEpoch(), epochs: [], validations: [], actions: {} };
  return { record: new RunRecord(), training, copies: {}, ownsModelDir: false };
}

/** An offset into an epoch is meaningless in other data, so new partition sizes restart the epoch. */
export function setPartitionSizes(training: TrainingState, sizes: readonly number[]): void {
  if (String(training.sizes) !== String(sizes)) training.soFar = freshEpoch();
  training.sizes = sizes;
}

/** Strictly better: a tie and NaN never win, and any number beats an undefined `best`. */
export function isBetter(value: number, best: number | undefined, higherIsBetter: boolean): boolean {
  if (best === undefined || Number.isNaN(best)) return !Number.isNaN(value);
  return higherIsBetter ? value > best : value < best;
}
