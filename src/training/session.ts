import { randomUUID } from 'node:crypto';
import type { Feed } from '../../shards/feed/contract.ts';
import type { Driver, Member, TaskCaller } from '../cluster/contract.ts';
import { joinPieces, replicaStarts } from './flat.ts';
import type { Block, BlockReport, ReplicaDescription, TrainingSetup, WeightState } from './protocol.ts';
import type * as trainingTasks from './tasks.ts';
import { trainersFor } from './trainers.ts';

export interface BlockOutcome {
  readonly executors: readonly Member[];
  readonly reports: readonly BlockReport[];
  readonly seconds: number;
}

export interface Recovery {
  /** Steps that had to be run again. */
  readonly replayed: number;
  readonly seconds: number;
}

export interface SessionListeners {
  /** Each time that executors have set themselves up, with their descriptions in rank order. */
  readonly onOpen?: (descriptions: readonly ReplicaDescription[]) => void;
  readonly onRecovery?: (recovery: Recovery) => void;
}

// A snapshot is taken once this many times its own cost has passed, which keeps snapshots near 1% of a fit.
const WORK_PER_SNAPSHOT = 100;
const LEAST_MS_BETWEEN_SNAPSHOTS = 1000;

/**
 * The driver's hold on the replicas of one fit. It keeps a snapshot and the blocks run since, so when an executor is
 * lost it starts new replicas and replays. Its caller never sees a step twice.
 */
export class TrainingSession {
  readonly #driver: Driver;
  readonly #tasks: TaskCaller<typeof trainingTasks>;
  readonly #feed: Feed;
  readonly #setup: TrainingSetup;
  readonly #listeners: SessionListeners;
  readonly #stopListening: () => void;
  #snapshot: readonly WeightState[];
  #journal: Block[] = [];
  /** The weights as they stand now, when they have been fetched. */
  #current: readonly WeightState[] | undefined;
  #nextSnapshotAt = 0;
  #replicas: OpenReplicas | undefined;
  #failedAt: number | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    driver: Driver,
    feed: Feed,
    setup: TrainingSetup,
    weights: readonly WeightState[],
    listeners: SessionListeners = {},
  ) {
    this.#driver = driver;
    this.#tasks = driver.tasks('training');
    this.#feed = feed;
    this.#setup = setup;
    this.#listeners = listeners;
    this.#snapshot = this.#current = weights;
    this.#stopListening = driver.onLeaving(() => this.#inTurn(() => this.#handOver()));
  }

  run(block: Block): Promise<BlockOutcome> {
    return this.#withReplicas(async ({ executors, ids, session }) => {
      const started = performance.now();
      const reports = await this.#runOn(ids, session, block);
      // Replayed on another number of executors, a loss may round to the other side of a bound. The length must not change.
      const rates = block.rates.subarray(0, reports[0].steps);
      this.#journal.push({ ...block, rates, lossBelow: undefined, lossAbove: undefined, traceSteps: [] });
      this.#current = undefined;
      return { executors, reports, seconds: (performance.now() - started) / 1000 };
    });
  }

  get isSnapshotDue(): boolean {
    return this.#isSettled && performance.now() > this.#nextSnapshotAt;
  }

  get hasWeightsAtHand(): boolean {
    return this.#current !== undefined;
  }

  /** The weights and optimizer state as they stand now. The arrays are never written to again. */
  async weights(): Promise<readonly WeightState[]> {
    return this.#current ?? this.#withReplicas(({ ids, session }) => this.#fetch(ids, session));
  }

  /** Makes training continue from these instead. */
  replace(weights: readonly WeightState[]): Promise<void> {
    return this.#inTurn(async () => {
      await this.#closeReplicas();
      this.#snapshot = this.#current = weights;
      this.#journal = [];
    });
  }

  close(): Promise<void> {
    this.#stopListening();
    return this.#inTurn(() => this.#closeReplicas());
  }

  /** Executors that step on their own differ in optimizer state until a block settles it. */
  get #isSettled(): boolean {
    return this.#journal.at(-1)?.settle ?? true;
  }

  #withReplicas<Result>(work: (replicas: OpenReplicas) => Promise<Result>): Promise<Result> {
    // The turn is taken inside the attempt: recovery may wait for a hand-over, which needs a turn of its own.
    return this.#driver.recovering(() =>
      this.#inTurn(async () => {
        try {
          if (this.#replicas && this.#replicas.generation !== this.#driver.generation) await this.#handOver();
          return await work(this.#replicas ?? (await this.#openReplicas()));
        } catch (error) {
          this.#failedAt ??= performance.now();
          await this.#closeReplicas();
          throw error;
        }
      }),
    );
  }

  /** Lets go of the replicas because the executors have changed, saving a replay if they can all still answer. */
  async #handOver(): Promise<void> {
    if (!this.#replicas) return;
    const { ids, session } = this.#replicas;
    try {
      if (!ids.every((id) => this.#driver.isAlive(id))) this.#failedAt ??= performance.now();
      else if (this.#isSettled) await this.#fetch(ids, session);
    } finally {
      await this.#closeReplicas();
    }
  }

  async #openReplicas(): Promise<OpenReplicas> {
    const { generation } = this.#driver;
    const executors = [...trainersFor(this.#driver, this.#setup)];
    const ids = executors.map(({ id }) => id);
    const replicas = { session: randomUUID(), executors, ids, generation };
    await this.#feed.place(ids);
    const starts = replicaStarts(this.#setup, this.#snapshot, executors);
    this.#replicas = replicas;
    const descriptions = await this.#tasks.callAll(ids, 'open', (rank) => ({
      session: replicas.session,
      start: starts[rank],
      threads: executors[rank].threads,
    }));
    this.#listeners.onOpen?.(descriptions);
    const replayed = this.#journal.reduce((steps, { rates }) => steps + rates.length, 0);
    for (const block of this.#journal) await this.#runOn(ids, replicas.session, block);
    if (this.#isSettled) await this.#fetch(ids, replicas.session);
    this.#nextSnapshotAt = Math.max(this.#nextSnapshotAt, performance.now() + LEAST_MS_BETWEEN_SNAPSHOTS);
    if (this.#failedAt !== undefined)
      this.#listeners.onRecovery?.({ replayed, seconds: (performance.now() - this.#failedAt) / 1000 });
    this.#failedAt = undefined;
    return replicas;
  }

  #runOn(ids: readonly number[], session: string, block: Block): Promise<BlockReport[]> {
    const channel = randomUUID();
    return this.#tasks.callAll(ids, 'run', () => ({ session, block, channel }));
  }

  async #fetch(ids: readonly number[], session: string): Promise<readonly WeightState[]> {
    if (!this.#current) {
      const started = performance.now();
      const pieces = await this.#tasks.callAll(ids, 'report', () => ({ session }));
      this.#current = joinPieces(this.#snapshot, pieces.flat());
      const now = performance.now();
      this.#nextSnapshotAt = now + Math.max(LEAST_MS_BETWEEN_SNAPSHOTS, WORK_PER_SNAPSHOT * (now - started));
    }
    if (this.#isSettled) {
      this.#snapshot = this.#current;
      this.#journal = [];
    }
    return this.#current;
  }

  async #closeReplicas(): Promise<void> {
    if (!this.#replicas) return;
    const { ids, session } = this.#replicas;
    this.#replicas = undefined;
    // A lost executor has nothing left to free.
    await Promise.allSettled(ids.map((id) => this.#tasks.call(id, 'close', { session })));
  }

  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }
}

interface OpenReplicas {
  readonly session: string;
  readonly executors: readonly Member[];
  readonly ids: readonly number[];
  readonly generation: number;
}
