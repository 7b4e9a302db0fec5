import type { CallOptions } from './contract.ts';
import { errorFromFailure } from './failure.ts';
import type { Reply, Request } from './protocol.ts';

interface OpenCall {
  resolve(value: unknown): void;
  reject(error: unknown): void;
  readonly options: CallOptions;
  /** Set when the caller's own `onProgress` threw. */
  listenerFailure?: { error: unknown };
}

/** The caller's side of the tasks that run on one executor. */
export class Calls {
  readonly #send: (request: Request) => void;
  readonly #open = new Map<number, OpenCall>();
  readonly #idleWaiters: (() => void)[] = [];
  #nextCall = 0;
  #closedBy: Error | undefined;

  constructor(send: (request: Request) => void) {
    this.#send = send;
  }

  async call(module: string, task: string, input: unknown, options: CallOptions = {}): Promise<unknown> {
    if (this.#closedBy) throw this.#closedBy;
    options.signal?.throwIfAborted();
    const call = this.#nextCall++;
    this.#send({ type: 'call', call, module, task, input });
    const abort = (): void => this.#send({ type: 'abort', call });
    options.signal?.addEventListener('abort', abort);
    try {
      return await new Promise((resolve, reject) => this.#open.set(call, { resolve, reject, options }));
    } finally {
      options.signal?.removeEventListener('abort', abort);
      this.#open.delete(call);
      if (this.#open.size === 0) for (const wake of this.#idleWaiters.splice(0)) wake();
    }
  }

  accept(reply: Reply): void {
    const open = this.#open.get(reply.call);
    if (!open) return;
    const { signal, onProgress } = open.options;
    if (reply.type === 'progress') {
      try {
        if (!open.listenerFailure) onProgress?.(reply.report);
      } catch (error) {
        open.listenerFailure = { error };
        this.#send({ type: 'abort', call: reply.call });
      }
    } else if (open.listenerFailure) open.reject(open.listenerFailure.error);
    else if (reply.type === 'result') open.resolve(reply.value);
    else open.reject(signal?.aborted ? signal.reason : errorFromFailure(reply.failure));
  }

  /** Resolves once no call is open. */
  async idle(): Promise<void> {
    if (this.#open.size > 0) await new Promise<void>((resolve) => this.#idleWaiters.push(resolve));
  }

  /** Rejects every open call, and all later ones. */
  close(error: Error): void {
    this.#closedBy ??= error;
    for (const open of this.#open.values()) open.reject(error);
  }
}
