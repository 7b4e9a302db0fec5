/** The scores of one validation, by metric name, including `loss`. */
export interface Validation {
  readonly iteration: number;
  readonly epoch: number;
  readonly scores: Readonly<Record<string, number>>;
}

/** Where training stands after a step. Counts start at the estimator's first step and survive a resume. */
export interface Progress {
  /** Completed optimizer steps. */
  readonly iteration: number;
  /** Completed epochs. */
  readonly epoch: number;
  /** Whether the last step completed an epoch. */
  readonly epochEnded: boolean;
  /** The last global batch's loss; absent before the first step. */
  readonly loss?: number;
  /** Steps that were complete when this fit began. A resumed fit counts as the one that it continues. */
  readonly fitStart?: number;
  /** Every validation so far, oldest first. */
  readonly validations: readonly Validation[];
  /** For each score that validation gives, whether more is better. The first metric comes first, `loss` last. */
  readonly higherIsBetter: Readonly<Record<string, boolean>>;
  /** Time spent in `fit`. */
  readonly elapsedSeconds: number;
}

/**
 * How far executors may run before a trigger must be asked again. They always stop at the end of an epoch and for a
 * validation, so an empty horizon suits a trigger that changes only there.
 */
export interface Horizon {
  /** Stop once this many steps are complete. */
  readonly iteration?: number;
  /** Stop after a step whose loss is below this. */
  readonly lossBelow?: number;
  /** Stop after a step whose loss is above this. */
  readonly lossAbove?: number;
  /** Stop after the step that passes this time. */
  readonly elapsedSeconds?: number;
}

/** A pure predicate of progress: asking twice, or after a resume, gives the same answer. */
export interface Trigger {
  fires(progress: Progress): boolean;
  horizon(progress: Progress): Horizon;
  /** The validation scores that it reads, so that a fit can refuse a missing one before the first step. */
  readonly scores?: readonly (string | undefined)[];
  /** @internal Whether the trigger reads only counters and the clock, so that its firing can be predicted. */
  readonly isForeseeable?: boolean;
  /** @internal A phrase that says why the trigger fires at this point. */
  explainFiring?(progress: Progress): string;
  toString(): string;
}

/** The first point at which any of the horizons is reached. */
export function earliest(horizons: readonly Horizon[]): Horizon {
  const bound = (key: keyof Horizon, pick: (...values: number[]) => number): Horizon => {
    const values = horizons.flatMap((horizon) => horizon[key] ?? []);
    return values.length > 0 ? { [key]: pick(...values) } : {};
  };
  return {
    ...bound('iteration', Math.min),
    ...bound('lossBelow', Math.max),
    ...bound('lossAbove', Math.min),
    ...bound('elapsedSeconds', Math.min),
  };
}

/** The horizon of a condition that is true now and stays true, so that it also fires on the next step. */
export const nextStep = ({ iteration }: Progress): Horizon => ({ iteration: iteration + 1 });

export const nextMultiple = (interval: number, { iteration }: Progress): Horizon => ({
  iteration: (Math.floor(iteration / interval) + 1) * interval,
});
