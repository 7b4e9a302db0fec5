import type { Curves } from '../curves.ts';
import type { FitStatus } from '../fit-status.ts';
import type { TargetReached } from '../target.ts';
import type { Diagnosis } from './diagnosis.ts';

/** What the page is drawn from. */
export interface RunView {
  readonly title: string;
  readonly status: FitStatus;
  readonly curves: Curves;
  readonly elapsed: number;
  readonly classes?: readonly string[];
  readonly target?: string;
  readonly reached?: TargetReached;
  readonly diagnosis?: Diagnosis;
}
