/** The events that a fit sends to its observers. Each is sent once, even if steps are replayed after a failure. */

/** Seconds that an executor spent on each part of its steps. Exchange includes waiting for slower peers. */
export interface StepTime {
  readonly data: number;
  readonly compute: number;
  readonly exchange: number;
  readonly update: number;
}

/** A number for each metric; a confusion matrix is rows of counts. */
export type Scores = Readonly<Record<string, number | number[][]>>;

export interface ExecutorName {
  readonly id: number;
  readonly host: string;
  readonly pid: number;
}

/** What is known of a fit's end when it starts. */
export interface Outlook {
  /** Steps complete when the fit began. A resumed fit counts as the one that it continues. */
  readonly firstIteration?: number;
  /** The latest step at which the fit can end, if the end trigger determines one. */
  readonly lastIteration?: number;
  /** The seconds left, if there is a time limit. */
  readonly secondsAllowed?: number;
  /** Whether a rule such as early stopping may end the fit before either limit. */
  readonly mayEndSooner?: boolean;
}

export interface StartEvent extends Outlook {
  readonly kind: 'start';
  /** Steps and epochs already complete. */
  readonly iteration: number;
  readonly epoch: number;
  readonly rows: number;
  readonly stepsPerEpoch: number;
  readonly hyperparameters: Readonly<Record<string, string | number | boolean>>;
  readonly executors: readonly ExecutorName[];
}

/** One phase of one traced step on one executor, in microseconds since the Unix epoch by that executor's clock. */
export interface TraceSpan {
  readonly executor: number;
  readonly iteration: number;
  readonly phase: keyof StepTime;
  readonly start: number;
  readonly duration: number;
}

/** One block of steps. Sent a few times a second. */
export interface StepsEvent {
  readonly kind: 'steps';
  /** Steps complete after the last of them. */
  readonly iteration: number;
  /** Epochs complete before them. */
  readonly epoch: number;
  /** The share of the current epoch's rows that is done, and its mean loss so far. */
  readonly epochShare: number;
  readonly epochLoss: number;
  /** One for each step. */
  readonly losses: Float64Array;
  readonly rates: Float64Array;
  /** The last step's gradient norm, if it was measured. */
  readonly gradientNorm?: number;
  readonly rows: number;
  readonly seconds: number;
  readonly executors: readonly (ExecutorName & { readonly rows: number; readonly time: StepTime })[];
  readonly spans: readonly TraceSpan[];
}

export interface ValidationEvent {
  readonly kind: 'validation';
  readonly iteration: number;
  readonly epoch: number;
  readonly scores: Scores;
}

/** The figures of one epoch. */
export interface EpochRecord {
  /** Counts from 1. */
  readonly epoch: number;
  /** Steps complete at its end. */
  readonly iteration: number;
  /** False when the fit ended within the epoch. */
  readonly complete: boolean;
  readonly rows: number;
  /** The mean over its rows, regularisers included, while the weights were changing. */
  readonly loss: number;
  /** Likewise over its rows, each metric that is cheap enough to compute during training. */
  readonly metrics: Scores;
  /** The last validation within the epoch. */
  readonly validation?: Scores;
  /** Spent on steps, without validation, checkpoints and actions. */
  readonly seconds: number;
  /** The mean over the executors. */
  readonly time: StepTime;
  /** The most that any one executor sent. */
  readonly bytesSent: number;
}

export interface EndEvent {
  readonly kind: 'end';
  readonly iteration: number;
  /** The history's `endedBy`, or the error's message. */
  readonly reason: string;
  /** The rule that fired, worded for people, where `reason` is not clear enough. */
  readonly explanation?: string;
  readonly failed: boolean;
  /** Stopped from outside, before it was done. */
  readonly interrupted?: boolean;
  /** The validation scores of the weights that the fit kept, where those are not the last step's. */
  readonly scores?: Scores;
}

export type FitEvent =
  | StartEvent
  | StepsEvent
  | ValidationEvent
  | { readonly kind: 'epoch'; readonly record: EpochRecord }
  /** A figure that an action reports, such as `sparsity`. */
  | { readonly kind: 'scalar'; readonly iteration: number; readonly tag: string; readonly value: number }
  | { readonly kind: 'checkpoint'; readonly iteration: number; readonly best: boolean }
  | { readonly kind: 'joined' | 'left' | 'lost'; readonly executor: ExecutorName; readonly reason?: string }
  /** Training is back at `iteration` after replaying from the snapshot at `from`. */
  | { readonly kind: 'recovery'; readonly from: number; readonly iteration: number; readonly seconds: number }
  | { readonly kind: 'note'; readonly message: string }
  | EndEvent;

export interface FitObserver {
  onEvent(event: FitEvent): void;
  /** Awaited once, after the `end` event. */
  close?(): Promise<void> | void;
}
