import { z } from 'zod';
import type { Scores } from './events.ts';
import { scalarScores } from './wording.ts';

/** A validation score to reach. The time to first reach it is recorded. Give one of `atLeast` and `atMost`. */
export interface Target {
  readonly metric: string;
  readonly atLeast?: number;
  readonly atMost?: number;
}

export const targetSchema = z
  .strictObject({ metric: z.string(), atLeast: z.number().optional(), atMost: z.number().optional() })
  .refine(
    ({ atLeast, atMost }) => (atLeast === undefined) !== (atMost === undefined),
    'give one of atLeast and atMost',
  );

export interface TargetReached {
  /** The target in words. */
  readonly target: string;
  readonly iteration: number;
  readonly value: number;
  /** Seconds of fitting, earlier fits of the run included. */
  readonly elapsed: number;
}

export function describeTarget({ metric, atLeast, atMost }: Target): string {
  return atLeast === undefined ? `${metric} ≤ ${atMost}` : `${metric} ≥ ${atLeast}`;
}

/** The target's score, if it meets the target. */
export function scoreOnTarget(
  { metric, atLeast = -Infinity, atMost = Infinity }: Target,
  scores: Scores,
): number | undefined {
  return scalarScores(scores).find(([name, value]) => name === metric && value >= atLeast && value <= atMost)?.[1];
}
