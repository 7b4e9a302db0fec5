import type { Curves } from '../curves.ts';
import type { Scores } from '../events.ts';
import type { FitStatus } from '../fit-status.ts';
import type { TargetReached } from '../target.ts';

export type Point = readonly [x: number, y: number];

export interface Confusion {
  /** A row for each true class, a column for each predicted one. */
  readonly counts: readonly (readonly number[])[];
  readonly classes?: readonly string[];
}

export interface Residuals {
  readonly label: string;
  readonly points: readonly { readonly actual: number; readonly predicted: number }[];
}

/** How well a binary classifier's probabilities rank the rows, and how well they are calibrated. */
export interface TwoClassCurves {
  readonly positiveClass: string;
  readonly rows: number;
  readonly positiveShare: number;
  /** The true against the false positive rate. */
  readonly roc: readonly Point[];
  readonly auc: number;
  /** Precision against recall. */
  readonly precisionRecall: readonly Point[];
  readonly averagePrecision: number;
  /** The share of positives against the mean probability, in groups of rows. Empty unless scores are probabilities. */
  readonly calibration: readonly Point[];
}

export interface Importance {
  /** The score that shuffling a column made worse. */
  readonly metric: string;
  readonly rows: number;
  /** Empty where measuring it would take too long. */
  readonly columns: readonly { readonly column: string; readonly importance: number; readonly standardError: number }[];
}

/** What scoring the finished model showed. */
export interface Findings {
  readonly scores: Scores;
  /** Which rows were scored, as a phrase that follows their count. */
  readonly description?: string;
  readonly file?: string;
  readonly label?: string;
  /** Present if a threshold picks the class, instead of the higher probability. */
  readonly decision?: { readonly threshold: number; readonly positiveClass: string };
  readonly baseline?: { readonly scores: Scores; readonly description: string };
  readonly confusion?: Confusion;
  readonly residuals?: Residuals;
  readonly curves?: TwoClassCurves;
  readonly importance?: Importance;
}

/** What the page is drawn from. */
export interface RunView {
  readonly fitId: string;
  readonly title: string;
  readonly status: FitStatus;
  readonly curves: Curves;
  readonly elapsed: number;
  readonly classes?: readonly string[];
  readonly target?: string;
  readonly reached?: TargetReached;
  readonly resumeAdvice?: string;
  readonly findings?: Findings;
}
