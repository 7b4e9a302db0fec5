import { constants } from 'node:os';
import { Stopped } from './failure.ts';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/** While `work` runs, Ctrl-C and SIGTERM abort its signal, with `advice` as the command's final message. */
export async function stoppable<Result>(
  advice: string,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const stop = new AbortController();
  const onSignal = (signal: (typeof SIGNALS)[number]): void =>
    stop.abort(new Stopped(advice, 128 + constants.signals[signal]));
  // Once only: a second Ctrl-C ends the process at once.
  for (const signal of SIGNALS) process.once(signal, onSignal);
  try {
    return await work(stop.signal);
  } finally {
    for (const signal of SIGNALS) process.off(signal, onSignal);
  }
}
