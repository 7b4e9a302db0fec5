import type { Horizon, Progress } from './trigger.ts';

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
