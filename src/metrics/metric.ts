/** One batch of one model output. The arrays are reused for the next batch: copy what you keep. */
export interface MetricBatch {
  readonly rows: number;
  /** Row-major, with `classes` values along the last axis. */
  readonly predictions: Float32Array;
  /** One for each prediction, or one class index for each `classes` predictions. */
  readonly labels: Float32Array | Int32Array;
  /** The length of the output's last axis. */
  readonly classes: number;
  /** For a masked sequence, a 1 for each `classes` predictions, or a 0 where they are padding. */
  readonly mask?: Float32Array;
  /** The loss of each row. */
  readonly losses?: Float32Array;
  /** A number for each row, equal within a group, if the metric has a `groupCol`. */
  readonly groups?: Float64Array;
  /** Whether the predictions are logits, and not probabilities. */
  readonly fromLogits: boolean;
}

/** A score over rows that are spread across executors. A tally is plain data that `structuredClone` can copy. */
export interface Metric<Tally = unknown> {
  /** The key of the result. */
  readonly name: string;
  readonly higherIsBetter: boolean;
  /** The model output to score, by position or name. Default: the first. */
  readonly output?: number | string;
  /** A column whose values reach `add` as `groups`. */
  readonly groupCol?: string;
  empty(): Tally;
  /** May change `tally` and return it. */
  add(tally: Tally, batch: MetricBatch): Tally;
  merge(a: Tally, b: Tally): Tally;
  result(tally: Tally): number | number[][];
}

export interface MetricOptions {
  /** The key of the result, for when one kind of metric is used twice. */
  name?: string;
  /** The model output to score, by position or name. Default: the first. */
  output?: number | string;
}

export interface ClassifierOptions extends MetricOptions {
  /** Whether the model gives logits. Default: the estimator's `fromLogits`. */
  fromLogits?: boolean;
}
