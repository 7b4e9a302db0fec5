/**
 * What the layers above may ask of a cluster: named tasks, bytes between peers, and word of failure.
 * Inputs and results cross the wire by structured clone, so Map, BigInt and typed arrays survive.
 */

/** One executor process. */
export interface ExecutorInfo {
  /** Never reused: a restarted executor has a new id. */
  readonly id: number;
  readonly host: string;
  readonly pid: number;
}

export interface Member extends ExecutorInfo {
  /** Compute threads that this executor may use. */
  readonly threads: number;
  /** Bytes of partitions that it may hold before it spills. */
  readonly memoryBytes: number;
}

/** A module whose exports are tasks: `(input, context) => result`. */
export type TaskModule = Record<string, (input: never, context: TaskContext) => unknown>;

export interface CallOptions {
  /** Aborts the task's `context.signal`. The call settles once the task has ended or its executor is lost. */
  readonly signal?: AbortSignal;
  readonly onProgress?: (report: unknown) => void;
}

export interface TaskCaller<Tasks extends TaskModule> {
  /** Rejects with `ExecutorError` when the task throws, and with `ExecutorLostError` when an executor is gone. */
  call<Name extends keyof Tasks & string>(
    executorId: number,
    task: Name,
    input: Parameters<Tasks[Name]>[0],
    options?: CallOptions,
  ): Promise<Awaited<ReturnType<Tasks[Name]>>>;

  /**
   * Runs one task on several executors and returns the results in their order. The first failure aborts the others;
   * the call rejects with that first cause once all have ended.
   */
  callAll<Name extends keyof Tasks & string>(
    executorIds: readonly number[],
    task: Name,
    inputFor: (rank: number) => Parameters<Tasks[Name]>[0],
    options?: CallOptions,
  ): Promise<Awaited<ReturnType<Tasks[Name]>>[]>;
}

/** The driver's side of a cluster. */
export interface Driver {
  /**
   * The executors to give work to, in rank order. A replacement takes the rank of the one it replaces. Never empty: the
   * last one stays until another joins, so that work given to it fails as a loss does, and recovers.
   */
  readonly members: readonly Member[];
  /** Whether the layout was left to shardfit, so that a task may use the threads of members that have no work. */
  readonly poolsThreads: boolean;
  /** Grows whenever `members` changes. An executor that is leaving is out of `members` but still answers calls. */
  readonly generation: number;
  /** Whether an executor still answers calls, as a member or while it hands over. */
  isAlive(executorId: number): boolean;
  /** `module` is a key of the table in `src/executor`. */
  tasks<Tasks extends TaskModule>(module: string): TaskCaller<Tasks>;
  /**
   * Runs `attempt`. When it fails for a lost executor, waits for the membership to settle and runs it again, within
   * the failure budget. Any other error passes through. Calls may nest; one loss is charged once.
   */
  recovering<Result>(attempt: () => Promise<Result>): Promise<Result>;
  /** After a task has failed with `DATA_LOST`, `recovering` awaits `takeStock` and tries again, a few times. */
  onDataLoss(takeStock: () => Promise<void>): () => void;
  /** `handOver` is awaited before a leaving executor is let go. Returns the function that unsubscribes. */
  onLeaving(handOver: (executorId: number) => Promise<void>): () => void;
  /** Returns the function that unsubscribes. */
  onMembership(listener: (event: MembershipEvent) => void): () => void;
  /** Payload bytes that the driver has sent and received so far. */
  readonly traffic: { readonly sent: number; readonly received: number };
}

export interface MembershipEvent {
  readonly kind: 'joined' | 'left' | 'lost';
  readonly executor: ExecutorInfo;
  readonly reason?: string;
}

/** An ordered stream of messages to and from each peer, matched by name. Messages may arrive before it is opened. */
export interface Channel {
  /** Sends the parts as one message. The caller may overwrite them once the promise resolves. */
  send(executorId: number, parts: readonly ArrayBufferView[]): Promise<void>;
  /** The next message from that peer. Rejects when the peer is lost or the task is aborted. */
  receive(executorId: number): Promise<Uint8Array>;
  /** Like `receive`, but fills `targets` in order, without an intermediate copy. Returns the message's byte length. */
  receiveInto(executorId: number, targets: readonly ArrayBufferView[]): Promise<number>;
  readonly bytesSent: number;
}

/** What a task gets on the executor. */
export interface TaskContext {
  readonly self: Member;
  readonly signal: AbortSignal;
  /** Reaches the caller's `onProgress`. */
  progress(report: unknown): void;
  /** Closes when the task ends. Use a fresh name for each call. */
  channel(name: string): Channel;
  /** Calls tasks on other executors, directly. */
  peers<Tasks extends TaskModule>(module: string): Pick<TaskCaller<Tasks>, 'call'>;
}
