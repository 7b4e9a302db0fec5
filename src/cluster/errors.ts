import type { ExecutorInfo } from './contract.ts';

function describe({ id, host, pid }: ExecutorInfo): string {
  return `executor ${id} (${host}, pid ${pid})`;
}

/** Code that ran on an executor threw. `cause` has the original name, message and stack. */
export class ExecutorError extends Error {
  override readonly name = 'ExecutorError';
  readonly executor: ExecutorInfo;
  /** The partition that was being computed, if any. */
  readonly partition: number | undefined;
  declare readonly cause: Error;

  /** @internal */
  constructor(executor: ExecutorInfo, cause: Error, partition?: number) {
    const place = partition === undefined ? describe(executor) : `${describe(executor)}, partition ${partition}`;
    super(`${cause.message}\n  on ${place}`, { cause });
    this.executor = { id: executor.id, host: executor.host, pid: executor.pid };
    this.partition = partition;
    this.stack = `${this.stack}\nOn the executor: ${cause.stack}`;
  }
}

/** An executor died, froze or was cut off, and the work could not be recovered. */
export class ExecutorLostError extends Error {
  override readonly name = 'ExecutorLostError';
  readonly executor: ExecutorInfo;
  readonly reason: string;

  /** @internal */
  constructor(executor: ExecutorInfo, reason: string) {
    super(`Lost ${describe(executor)}: ${reason}`);
    this.executor = { id: executor.id, host: executor.host, pid: executor.pid };
    this.reason = reason;
  }
}
