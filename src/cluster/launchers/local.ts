import { type ChildProcess, spawn } from 'node:child_process';
import { z } from 'zod';
import type { ExecutorInfo } from '../contract.ts';
import { processLimits } from '../limits.ts';
import { type CommonOptions, commonOptions, resources } from '../options.ts';
import { TOKEN_VARIABLE } from '../protocol.ts';
import { localExecutors, localMemoryShare, memoryForData } from '../resources.ts';
import { executorScript } from './installation.ts';
import type { ExecutorJob, Launcher, LaunchRequest } from './launcher.ts';

export interface LocalClusterOptions extends CommonOptions {
  /** Default: one for each core that this process may use, as far as its memory allows. */
  readonly executors?: number;
  /** Compute threads of each executor. Default: an equal share of the cores. */
  readonly threads?: number;
  /** The data that each executor holds before it spills to disk: bytes, or a size such as '4GB'. */
  readonly memory?: number | string;
  /** Extra executors that wait to replace a lost one, which shortens recovery. Default: 0. */
  readonly spares?: number;
}

/** Lets an executor remove its temporary files before it is killed. */
const EXIT_GRACE_MS = 1000;
const MAX_FAILED_STARTS = 5;
/** Starting a new spare at once would take processor time from the recovery that used the last one. */
const SPARE_DELAY_MS = 1000;
/** An executor's data is outside V8's heap. Loading modules alone would grow the young generation to 32 MB for good. */
const YOUNG_GENERATION = '--max-semi-space-size=4';

/** Children in their grace period. A frozen one cannot exit by itself, so an exiting driver must kill them. */
const exiting = new Set<ChildProcess>();

function killExiting(): void {
  for (const child of exiting) child.kill('SIGKILL');
}

class LocalJob implements ExecutorJob {
  readonly #request: LaunchRequest;
  readonly #spares: number;
  readonly #exits = new Map<ChildProcess, Promise<void>>();
  readonly #starting = new Set<ChildProcess>();
  #failedStarts = 0;
  #stopped = false;

  constructor(request: LaunchRequest, spares: number) {
    this.#request = request;
    this.#spares = spares;
    for (let count = 0; count < request.executors + spares; count++) this.addExecutor();
  }

  addExecutor(): void {
    if (this.#stopped) return;
    const child = spawn(
      process.execPath,
      [YOUNG_GENERATION, executorScript(), ...this.#request.executorArguments, '--wait=0'],
      {
        env: { ...process.env, [TOKEN_VARIABLE]: this.#request.token },
        stdio: ['ignore', 'inherit', 'inherit'],
        // Ctrl-C then reaches only the driver, which may still want its executors for a last checkpoint.
        detached: true,
        windowsHide: true,
      },
    );
    child.unref();
    this.#starting.add(child);
    const ended = new Promise<string>((resolve) => {
      child.once('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
      child.on('error', (error) => resolve(error.message));
    });
    this.#exits.set(
      child,
      ended.then((how) => this.#onExit(child, how)),
    );
  }

  joined(executor: ExecutorInfo): void {
    const child = this.#childOf(executor);
    if (child) this.#starting.delete(child);
    this.#failedStarts = 0;
  }

  discard(executor: ExecutorInfo): void {
    const child = this.#childOf(executor);
    if (child) void this.#end(child);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    for (const child of this.#starting) child.kill('SIGKILL');
    await Promise.all([...this.#exits.keys()].map((child) => this.#end(child)));
  }

  #childOf({ pid }: ExecutorInfo): ChildProcess | undefined {
    return [...this.#exits.keys()].find((child) => child.pid === pid);
  }

  async #end(child: ChildProcess): Promise<void> {
    const timer = setTimeout(() => child.kill('SIGKILL'), EXIT_GRACE_MS).unref();
    if (exiting.size === 0) process.on('exit', killExiting);
    exiting.add(child);
    await this.#exits.get(child);
    exiting.delete(child);
    if (exiting.size === 0) process.off('exit', killExiting);
    clearTimeout(timer);
  }

  #onExit(child: ChildProcess, how: string): void {
    this.#exits.delete(child);
    if (this.#stopped) return;
    if (!this.#starting.delete(child)) setTimeout(() => this.#replaceSpare(), SPARE_DELAY_MS).unref();
    else if (++this.#failedStarts < MAX_FAILED_STARTS * this.#request.executors) this.addExecutor();
    else this.#request.onEnded(`Executors keep exiting during startup (${how}). Their output is on stderr.`);
  }

  #replaceSpare(): void {
    if (this.#spares > 0 && this.#exits.size < this.#request.executors + this.#spares) this.addExecutor();
  }
}

/** Child processes of the driver. @internal */
export const local: Launcher<LocalClusterOptions> = {
  name: 'local',
  schema: z.strictObject({ ...commonOptions, ...resources, spares: z.int().min(0) }).partial(),
  replacementSeconds: 30,
  async choose(options) {
    const limits = processLimits();
    const { executors = localExecutors(limits), minExecutors = executors, startTimeoutSeconds = 60 } = options;
    const { threads = Math.max(1, Math.floor(limits.cores / executors)) } = options;
    const { memory = memoryForData(localMemoryShare(limits, executors)) } = options;
    const poolsThreads = options.executors === undefined && options.threads === undefined;
    return { ...options, executors, minExecutors, startTimeoutSeconds, threads, poolsThreads, memory };
  },
  start: async (request, { spares = 0 }) => new LocalJob(request, spares),
};
