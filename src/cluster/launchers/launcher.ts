import type { Definition } from '../../options/registry.ts';
import type { ExecutorInfo } from '../contract.ts';
import type { ManagerOptions } from '../options.ts';
import type { Choices } from '../settings.ts';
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

/** Executors that have been asked for. */
export interface ExecutorJob {
  /** The engine's own account, for an error message. */
  output?(): string | Promise<string>;
  joined?(executor: ExecutorInfo): void;
  /** Ends what is left of a lost executor. Engines do that by themselves. */
  discard?(executor: ExecutorInfo): void;
  /** Starts one more executor. Engines restart theirs by themselves. */
  addExecutor?(): void;
  stop(): Promise<void>;
}

/** Starts executors somewhere. They connect to the driver by themselves. Its name is the one in job files. */
export interface Launcher<Options = never> extends Definition {
  /** The driver's settings, with this launcher's defaults. `start` gets the result as its options. */
  choose(options: Options): Promise<Options & Choices>;
  /** How long a replacement for a lost executor may take to connect; 0 if nothing restarts them. */
  readonly replacementSeconds: number;
  start(plan: LaunchRequest, options: Options): Promise<ExecutorJob>;
}

/** The defaults of a cluster on an engine. */
export async function managerDefaults<Options extends ManagerOptions>(options: Options): Promise<Options> {
  const { threads = 1, host = await networkAddress() } = options;
  return { ...options, threads, host };
}
