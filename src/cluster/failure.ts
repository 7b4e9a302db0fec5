import { inspect } from 'node:util';
import type { ExecutorInfo } from './contract.ts';
import { ExecutorError, ExecutorLostError } from './errors.ts';

/** An error as it crosses the wire. Structured clone would drop its class and its own properties. */
export type Failure =
  | { kind: 'lost'; executor: ExecutorInfo; reason: string }
  | {
      kind: 'thrown';
      executor: ExecutorInfo;
      partition: number | undefined;
      details: { name: string; message: string; stack: string | undefined; code?: string };
    };

const MAX_CAUSES = 16;

/** The `code` of a task's error when the executor is alive but has lost data that it held. */
export const DATA_LOST = 'SHARDFIT_DATA_LOST';

export function isDataLoss(error: unknown): boolean {
  return error instanceof ExecutorError && Object(error.cause).code === DATA_LOST;
}

/** Finds the `ExecutorLostError` in an error's chain of causes. */
export function lossBehind(error: unknown): ExecutorLostError | undefined {
  let current = error;
  for (let depth = 0; depth < MAX_CAUSES && current instanceof Error; depth++) {
    if (current instanceof ExecutorLostError) return current;
    current = current.cause;
  }
  return undefined;
}

export function failureFromError(thrown: unknown, self: ExecutorInfo): Failure {
  const loss = lossBehind(thrown);
  if (loss) return { kind: 'lost', executor: loss.executor, reason: loss.reason };

  // A peer's error keeps the name of the executor on which it was first thrown.
  const relayed = thrown instanceof ExecutorError;
  const { name, message, stack, code } = Object(relayed ? thrown.cause : thrown) as Record<string, unknown>;
  const { partition } = Object(thrown) as Record<string, unknown>;
  const text = typeof message === 'string' ? message : typeof thrown === 'string' ? thrown : inspect(thrown);
  return {
    kind: 'thrown',
    executor: relayed ? thrown.executor : self,
    partition: typeof partition === 'number' ? partition : undefined,
    details: {
      name: typeof name === 'string' ? name : 'Error',
      message: text,
      stack: typeof stack === 'string' ? stack : text,
      ...(typeof code === 'string' && { code }),
    },
  };
}

export function errorFromFailure(failure: Failure): Error {
  if (failure.kind === 'lost') return new ExecutorLostError(failure.executor, failure.reason);
  return new ExecutorError(failure.executor, Object.assign(new Error(), failure.details), failure.partition);
}
