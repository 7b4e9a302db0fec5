import { constants } from 'node:os';
import { flagsAdvisedBy } from './flags.ts';

export const EXIT = { failed: 1, mistake: 2 } as const;

/** An interruption, or a failure that is not the user's mistake. Most other errors get the exit code of a mistake. */
export class Stopped extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number, options?: ErrorOptions) {
    super(message, options);
    this.exitCode = exitCode;
  }
}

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

/** The library starts a message with the name of the function called, which means nothing to a user of the command. */
const CALLER =
  /^(read[A-Z]\w+|write[A-Z]\w+|TabularEncoder\.fit|Estimator(\.\w+)?|fit|evaluate|predict|importance|bestThreshold|crossValidate|tune)(, [\w ]+)?: /;

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // An `ExecutorError` adds a location and a stack, so the original message is used.
  if (error.name === 'ExecutorError' && error.cause instanceof Error) return messageOf(error.cause);
  return error.message.replace(CALLER, '');
}

/** Formats a library message as one line, and appends the flags for the options that it advises. */
export function inTermsOfFlags(text: string): string {
  const message = printable(text.replace(CALLER, '').replace(/\s*\n\s*/g, ' '));
  const flags = flagsAdvisedBy(message).filter((flag) => !message.includes(flag));
  return flags.length > 0 ? `${message} (As flags: ${flags.join(', ')}.)` : message;
}

export function describeFailure(error: unknown): { line: string; code: number } {
  const line = inTermsOfFlags(messageOf(error));
  if (error instanceof Stopped) return { line, code: error.exitCode };
  return { line, code: isInfrastructureError(error) ? EXIT.failed : EXIT.mistake };
}

function isInfrastructureError(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const { name, code = '', cause } = error as NodeJS.ErrnoException;
  return (
    ['ExecutorLostError', 'StoreUnavailableError'].includes(name) ||
    ['ENOSPC', 'EDQUOT', 'EFBIG', 'EIO', 'ENOMEM'].includes(code) ||
    isInfrastructureError(cause)
  );
}

/** Escapes control characters, so that text from a file cannot send commands to the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`);
}
