/**
 * The cluster's interface to the layers above: named tasks, messages between peers, and notice of failures. Inputs and
 * results are sent by structured clone, so Map, BigInt and typed arrays survive.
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
  /** Bytes of partitions that the executor may hold in memory before it spills to disk. */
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
   * last executor stays listed until another joins, so calls to it fail with `ExecutorLostError` and are retried.
   */
  readonly members: readonly Member[];
  /** True if the user set neither `executors` nor `threads`. A task may then use the threads of idle members. */
  readonly poolsThreads: boolean;
  /** Increases whenever `members` changes. A leaving executor is out of `members` but still answers calls. */
  readonly generation: number;
  /** Whether an executor still answers calls, as a member or while it hands over. */
  isAlive(executorId: number): boolean;
  /** `module` is a key of the table in `src/executor`. */
  tasks<Tasks extends TaskModule>(module: string): TaskCaller<Tasks>;
  /**
   * Runs `attempt`. If it fails because an executor was lost, waits for the membership to settle and retries, within
   * the failure budget. Any other error passes through. Calls may nest; each loss counts once against the budget.
   */
  recovering<Result>(attempt: () => Promise<Result>): Promise<Result>;
  /** When a task fails with `DATA_LOST`, `recovering` awaits `findLostData` and retries, a limited number of times. */
  onDataLoss(findLostData: () => Promise<void>): () => void;
  /** `handOver` is awaited before a leaving executor is stopped. Returns the function that unsubscribes. */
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
  /** Sends `report` to the caller's `onProgress`. */
  progress(report: unknown): void;
  /** Closes when the task ends. Use a fresh name for each call. */
  channel(name: string): Channel;
  /** Calls tasks on other executors, directly. */
  peers<Tasks extends TaskModule>(module: string): Pick<TaskCaller<Tasks>, 'call'>;
}
