import type { ExecutorInfo } from '../contract.ts';

/** What a launcher needs to know to start the executors. */
export interface LaunchPlan {
  readonly executors: number;
  readonly url: string;
  /** Must stay out of arguments, logs and errors. */
  readonly token: string;
  /** The arguments of `src/executor/main.js`. */
  readonly executorArguments: readonly string[];
  /** To be called when no more executors will come. */
  onEnded(reason: string): void;
}

/** Executors that have been asked for. */
export interface Job {
  /** The engine's own account, for an error message. */
  output?(): string | Promise<string>;
  joined?(executor: ExecutorInfo): void;
  /** Ends what is left of a lost executor. Engines do that by themselves. */
  discard?(executor: ExecutorInfo): void;
  /** Starts one more executor. Engines restart theirs by themselves. */
  addExecutor?(): void;
  stop(): Promise<void>;
}

/** Starts executors somewhere. They connect to the driver by themselves. */
export interface Launcher {
  /** How long a replacement for a lost executor may take to connect; 0 if nothing restarts them. */
  readonly replacementSeconds: number;
  start(plan: LaunchPlan): Promise<Job>;
}
