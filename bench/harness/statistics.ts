import type { Result } from './race.ts';

/** By workload, then by contender. */
export type Results = ReadonlyMap<string, ReadonlyMap<string, Result>>;

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export function geometricMean(values: readonly number[]): number {
  return values.reduce((product, value) => product * value, 1) ** (1 / values.length);
}

/** In milliseconds, one for each round. */
export function stepTimes({ rounds }: Result): number[] {
  return rounds.map(({ seconds, steps }) => (1000 * seconds) / steps);
}

/** How many times as fast `subject` is as the fastest of `rivals`. NaN unless all of them ran. */
export function speedup(results: Results, workload: string, subject: string, rivals: readonly string[]): number {
  const [own, ...others] = [subject, ...rivals].map((name) => {
    const result = results.get(workload)?.get(name);
    return result ? median(stepTimes(result)) : Number.NaN;
  });
  return Math.min(...others) / own;
}
