/** Optimizers and schedules as plain JSON, with every default filled in: what executors get and what is saved. */

export type TimeUnit = 'iteration' | 'epoch';

/** A spec also holds the settings that are specific to its schedule. */
export interface ScheduleSpec {
  name: string;
  unit?: TimeUnit;
  length?: number;
}

/** A name or part of one, or a regular expression. */
export type NamePattern = string | { source: string; flags: string };

export interface GroupSpec {
  match: NamePattern[];
  learningRate?: number;
  weightDecay?: number;
  frozen?: boolean;
}

/** A spec also holds the settings that are specific to its optimizer. */
export interface OptimizerSpec {
  /** The class name, in lower case. */
  name: string;
  learningRate: number;
  weightDecay: number;
  schedule?: ScheduleSpec;
  referenceBatchSize?: number;
  groups?: GroupSpec[];
  lazy?: boolean;
}
