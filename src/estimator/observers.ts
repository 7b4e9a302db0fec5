import type { FitObserver } from '../summary/events.ts';
import { progressObserver } from '../summary/progress.ts';
import type { FitOptions } from './options.ts';

/** Who hears the events of one fit. */
export async function observersFor({ verbose = true }: FitOptions): Promise<FitObserver[]> {
  return verbose ? [progressObserver()] : [];
}
