import type { Definition } from '../../options/registry.ts';
import type { ExecutorInfo } from '../contract.ts';
import type { ManagerOptions } from '../options.ts';
import type { LaunchOptions } from '../settings.ts';
import { networkAddress } from '../wire/address.ts';

/** What a launcher needs to know to start the executors. */
export interface LaunchRequest {
  readonly executors: number;
  readonly url: string;
  /** Must stay out of arguments, logs and errors. */
  readonly token: string;
  /** The arguments of `src/executor/main.js`. */
  readonly executorArguments: readonly string[];
  /** To be called when no more executors will come. */
  onEnded(reason: string): void;
}

/** The executors that a launcher has requested. */
export interface ExecutorJob {
  /** The cluster manager's output, for an error message. */
  output?(): string | Promise<string>;
  joined?(executor: ExecutorInfo): void;
  /** Kills what is left of a lost executor. Cluster managers do that by themselves. */
  discard?(executor: ExecutorInfo): void;
  /** Starts one more executor. Cluster managers restart theirs by themselves. */
  addExecutor?(): void;
  stop(): Promise<void>;
}

/** Starts executors, which then connect to the driver by themselves. `name` is what a job file calls the launcher. */
export interface Launcher<Options = never> extends Definition {
  /** Fills in this launcher's defaults. The result configures the driver, and is passed to `start`. */
  choose(options: Options): Promise<Options & LaunchOptions>;
  /** How long a replacement for a lost executor may take to connect; 0 if nothing restarts them. */
  readonly replacementSeconds: number;
  start(request: LaunchRequest, options: Options): Promise<ExecutorJob>;
}

/** The defaults that all cluster managers share. */
export async function managerDefaults<Options extends ManagerOptions>(options: Options): Promise<Options> {
  const { threads = 1, host = await networkAddress() } = options;
  return { ...options, threads, host };
}
