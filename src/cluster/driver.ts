import type { Driver, ExecutorInfo, Member, MembershipEvent, TaskCaller, TaskModule } from './contract.ts';
import { ExecutorLostError } from './errors.ts';
import { isDataLoss, lossBehind } from './failure.ts';
import { FailureBudget } from './failure-budget.ts';
import { keepingAlive } from './keep-alive.ts';
import type { ExecutorJob, LaunchRequest } from './launchers/launcher.ts';
import { Membership } from './membership.ts';
import type { ClusterSettings } from './settings.ts';
import { taskCaller } from './task-caller.ts';
import { urlOf } from './wire/address.ts';
import type { Traffic } from './wire/link.ts';
import { type Listener, openListener } from './wire/listener.ts';

const POLL_MS = 100;
const MAX_REFUSALS_SHOWN = 5;
/** An attempt that keeps calling the same lost executor has stale state, which only an outer attempt can refresh. */
const MAX_ATTEMPTS_PER_LOSS = 3;
const MAX_DATA_LOSSES = 5;

/** A launcher with its options bound. */
export interface Starter {
  readonly replacementSeconds: number;
  start(request: LaunchRequest): Promise<ExecutorJob>;
}

function subscribe<Item>(set: Set<Item>, item: Item): () => void {
  set.add(item);
  return () => void set.delete(item);
}

/** Connects a launcher's job to the membership, and retries work after an executor is lost. */
export class ClusterDriver implements Driver {
  url = '';
  readonly #settings: ClusterSettings;
  readonly #membership: Membership;
  readonly #budget: FailureBudget;
  readonly #handOvers = new Set<(executorId: number) => Promise<void>>();
  readonly #dataLossHandlers = new Set<() => Promise<void>>();
  readonly #listeners = new Set<(event: MembershipEvent) => void>();
  readonly #refusals = new Set<string>();
  readonly #leaving = new Set<number>();
  #listener: Listener | undefined;
  #job: ExecutorJob | undefined;
  #jobEnded: string | undefined;
  #stopping: Promise<void> | undefined;

  private constructor(settings: ClusterSettings, { replacementSeconds }: Starter) {
    this.#settings = settings;
    this.#budget = new FailureBudget(settings.maxFailures, settings.failureWindowSeconds);
    this.#membership = new Membership(
      { ...settings, replacementSeconds },
      {
        onEvent: (event) => this.#onEvent(event),
        onSpare: (executor) => this.#job?.joined?.(executor),
        handOver: (executor) => this.#handOver(executor),
      },
    );
  }

  /** Resolves when `settings.executors` have joined. */
  static async start(settings: ClusterSettings, launcher: Starter): Promise<ClusterDriver> {
    const driver = new ClusterDriver(settings, launcher);
    try {
      await keepingAlive(driver.#launch(launcher));
      return driver;
    } catch (error) {
      // Why the start failed matters more than a failure to clean up after it.
      await driver.stop().catch(() => {});
      throw error;
    }
  }

  get members(): readonly Member[] {
    return this.#membership.roster.lastMembers;
  }

  get poolsThreads(): boolean {
    return this.#settings.poolsThreads;
  }

  get #size(): number {
    return this.#membership.roster.members.length;
  }

  get generation(): number {
    return this.#membership.roster.generation;
  }

  get traffic(): Traffic {
    return { ...this.#membership.traffic };
  }

  isAlive(executorId: number): boolean {
    return this.#membership.isAlive(executorId);
  }

  tasks<Tasks extends TaskModule>(module: string): TaskCaller<Tasks> {
    return taskCaller(async (executorId, task, input, options) =>
      keepingAlive(this.#membership.executor(executorId).calls.call(module, task, input, options)),
    );
  }

  async recovering<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const attemptsByLoss = new Map<number, number>();
    let dataLosses = 0;
    for (let loss: ExecutorLostError | undefined; ; ) {
      const { roster } = this.#membership;
      if (!roster.settled) await this.#waitFor(() => roster.settled, this.#settings.minExecutors, loss);
      try {
        return await attempt();
      } catch (error) {
        if (isDataLoss(error) && dataLosses++ < MAX_DATA_LOSSES) {
          await Promise.all([...this.#dataLossHandlers].map((findLostData) => findLostData()));
          continue;
        }
        loss = lossBehind(error);
        if (!loss) throw error;
        const { executor, reason } = loss;
        if (!this.#budget.allows(executor.id)) {
          const { explanation } = this.#budget;
          throw reason.endsWith(explanation) ? loss : new ExecutorLostError(executor, `${reason}. ${explanation}`);
        }
        const attempts = (attemptsByLoss.get(executor.id) ?? 0) + 1;
        if (attempts >= MAX_ATTEMPTS_PER_LOSS) throw error;
        attemptsByLoss.set(executor.id, attempts);
      }
    }
  }

  onDataLoss(findLostData: () => Promise<void>): () => void {
    return subscribe(this.#dataLossHandlers, findLostData);
  }

  onLeaving(handOver: (executorId: number) => Promise<void>): () => void {
    return subscribe(this.#handOvers, handOver);
  }

  onMembership(listener: (event: MembershipEvent) => void): () => void {
    return subscribe(this.#listeners, listener);
  }

  stop(): Promise<void> {
    this.#stopping ??= keepingAlive(this.#shutDown());
    return this.#stopping;
  }

  async #launch(launcher: Starter): Promise<void> {
    const { host, port, token, tls, advertise, executors, executorArguments, onListening } = this.#settings;
    this.#listener = await openListener({
      host,
      port,
      token,
      tls,
      onConnection: (connection, greeting) => this.#membership.accept(connection, greeting),
      onRefusal: (reason) => {
        if (this.#refusals.size < MAX_REFUSALS_SHOWN) this.#refusals.add(reason);
      },
    }).catch((error: NodeJS.ErrnoException) => {
      const fix = error.code === 'EADDRINUSE' ? 'Choose another port.' : 'Check the host, port and tls options.';
      throw new Error(`The driver cannot listen on ${host}, port ${port}: ${error.message}. ${fix}`, { cause: error });
    });
    this.url = urlOf(advertise, this.#listener.port, tls !== false);
    await onListening?.(this.url);
    this.#job = await launcher.start({
      executors,
      url: this.url,
      token,
      executorArguments: [`--driver=${this.url}`, ...executorArguments],
      onEnded: (reason) => {
        this.#jobEnded = reason;
      },
    });
    await this.#waitFor(() => this.#size >= executors, executors);
  }

  async #waitFor(ready: () => boolean, needed: number, cause?: Error): Promise<void> {
    const { startTimeoutSeconds, token } = this.#settings;
    const deadline = performance.now() + startTimeoutSeconds * 1000;
    while (!ready()) {
      if (this.#stopping) throw stoppedError();
      if (this.#jobEnded || performance.now() > deadline) {
        if (this.#size >= needed) return;
        const lines = [
          `The cluster has ${this.#size} of the ${needed} executors that it needs.`,
          this.#jobEnded ?? `No more came in ${startTimeoutSeconds} s (startTimeoutSeconds).`,
          cause?.message,
          ...this.#refusals,
          await this.#job?.output?.(),
        ];
        // No `cause`: an outer `recovering` would mistake this error for a recoverable loss.
        throw new Error(lines.filter(Boolean).join('\n').replaceAll(token, '[token]'));
      }
      await this.#nextEvent();
    }
  }

  #nextEvent(): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        unsubscribe();
        resolve();
      };
      const timer = setTimeout(wake, POLL_MS);
      const unsubscribe = this.onMembership(wake);
    });
  }

  #onEvent(event: MembershipEvent): void {
    const { kind, executor } = event;
    if (kind === 'joined') this.#job?.joined?.(executor);
    else {
      const wasLeaving = this.#leaving.delete(executor.id);
      this.#job?.discard?.(executor);
      if (kind === 'lost') this.#budget.recordLoss(executor.id);
      if (!wasLeaving && this.#size < this.#settings.executors) this.#job?.addExecutor?.();
    }
    for (const listener of [...this.#listeners]) listener(event);
  }

  #handOver({ id }: ExecutorInfo): Promise<unknown> {
    this.#leaving.add(id);
    if (this.#size < this.#settings.minExecutors) this.#job?.addExecutor?.();
    // Data that a failed hand-over leaves behind is recovered as after any other loss.
    return Promise.allSettled([...this.#handOvers].map(async (handOver) => handOver(id)));
  }

  async #shutDown(): Promise<void> {
    try {
      await this.#membership.stop(stoppedError());
      await this.#job?.stop();
    } finally {
      this.#listener?.close();
    }
  }
}

function stoppedError(): Error {
  return new Error('This cluster has been stopped, and its data is gone. Call stop() after the last use.');
}
