/** Figures and events in words, the same on a terminal and on the page. */
import { withCommas } from '../wording/numbers.ts';
import type { ExecutorName, FitEvent, Scores } from './events.ts';

/** Four significant digits, or the whole integer part if that is longer. */
export function figure(value: number): string {
  const size = Math.abs(value);
  if (!Number.isFinite(value)) return String(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 999.95 || size === 0 ? withCommas(value) : value.toPrecision(4);
}

export function percent(share: number): string {
  return `${(share * 100).toFixed(1)}%`;
}

export function duration(seconds: number): string {
  if (seconds < 0.9995) return `${Number((seconds * 1000).toPrecision(seconds < 0.1 ? 2 : 3))} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const rounded = Math.round(seconds);
  if (rounded < 3600) return `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
  const minutes = Math.round(seconds / 60);
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** The scalar scores, without the row count. */
export function scalarScores(scores: Scores): [string, number][] {
  return Object.entries(scores).filter(
    (entry): entry is [string, number] => typeof entry[1] === 'number' && entry[0] !== 'rows',
  );
}

export function scoreList(scores: Scores): string {
  return scalarScores(scores)
    .map(([name, value]) => `${name} ${figure(value)}`)
    .join(', ');
}

export function describeThreshold(threshold: number, positiveClass: unknown): string {
  return `The model answers "${positiveClass}" from a probability of ${figure(threshold)}.`;
}

export function executorName({ id, host, pid }: ExecutorName): string {
  return `Executor ${id} (${host}, pid ${pid})`;
}

/** A sentence for an event that is out of the ordinary. */
export function incident(event: FitEvent): string | undefined {
  switch (event.kind) {
    case 'note':
      return event.message;
    case 'joined':
    case 'left':
    case 'lost': {
      const what = event.kind === 'lost' ? 'was lost' : event.kind;
      return `${executorName(event.executor)} ${what}${event.reason ? `: ${event.reason}` : '.'}`;
    }
    case 'recovery':
      return `Recovered in ${duration(event.seconds)}: replayed from step ${withCommas(event.from)} to step ${withCommas(event.iteration)}.`;
    default:
      return undefined;
  }
}
