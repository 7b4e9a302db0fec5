import type { Curves } from '../curves.ts';
import type { Scores } from '../events.ts';
import type { FitStatus } from '../fit-status.ts';
import type { TargetReached } from '../target.ts';
import type { Diagnosis } from './diagnosis.ts';

/** What scoring the finished model showed. */
export interface Findings {
  readonly scores?: Scores;
  readonly diagnosis?: Diagnosis;
}

/** What the page is drawn from. */
export interface RunView extends Findings {
  readonly title: string;
  readonly status: FitStatus;
  readonly curves: Curves;
  readonly elapsed: number;
  readonly classes?: readonly string[];
  readonly target?: string;
  readonly reached?: TargetReached;
}
