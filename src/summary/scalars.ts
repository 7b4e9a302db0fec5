/** Turns events into curve points. The curves in memory and the TensorBoard files get the same points. */
import type { FitEvent, StepsEvent } from './events.ts';
import type { SummaryPoint } from './series.ts';
import { scalarScores } from './wording.ts';

export const PHASES = ['train', 'validation'] as const;
export type SummaryPhase = (typeof PHASES)[number];

export interface TaggedPoint extends SummaryPoint {
  readonly tag: string;
}

/** The tag of a training figure that covers a whole epoch. */
export function epochTag(name: string): string {
  return `epoch/${name}`;
}

export function phaseOf(event: FitEvent): SummaryPhase {
  return event.kind === 'validation' ? 'validation' : 'train';
}

export function scalarsOf(event: FitEvent, wallTime: number): TaggedPoint[] {
  switch (event.kind) {
    case 'steps':
      return stepScalars(event, wallTime);
    case 'scalar':
      return [{ tag: event.tag, iteration: event.iteration, value: event.value, wallTime }];
    case 'validation':
      return scalarScores(event.scores).map(([tag, value]) => ({ tag, iteration: event.iteration, value, wallTime }));
    case 'epoch': {
      const { iteration, loss, metrics } = event.record;
      const scores = scalarScores({ loss, ...metrics });
      return scores.map(([name, value]) => ({ tag: epochTag(name), iteration, value, wallTime }));
    }
    default:
      return [];
  }
}

function stepScalars(event: StepsEvent, now: number): TaggedPoint[] {
  const { losses, rates, seconds, gradientNorm, iteration: last } = event;
  const stride = strideAt(last - losses.length + 1);
  const scalars: TaggedPoint[] = [];
  for (let index = 0; index < losses.length; index++) {
    const stepsAfter = losses.length - 1 - index;
    const iteration = last - stepsAfter;
    if (stepsAfter > 0 && iteration % stride !== 0) continue;
    const wallTime = now - (seconds * stepsAfter) / losses.length;
    scalars.push(
      { tag: 'loss', iteration, value: losses[index], wallTime },
      { tag: 'learningRate', iteration, value: rates[index], wallTime },
    );
  }
  if (seconds > 0) scalars.push({ tag: 'throughput', iteration: last, value: event.rows / seconds, wallTime: now });
  if (gradientNorm !== undefined)
    scalars.push({ tag: 'gradientNorm', iteration: last, value: gradientNorm, wallTime: now });
  return scalars;
}

/** Every step up to 1,000, every tenth up to 10,000, and so on: no chart can show more. */
function strideAt(iteration: number): number {
  let stride = 1;
  while (iteration > stride * 1000) stride *= 10;
  return stride;
}
