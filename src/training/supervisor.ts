import type { Feed } from '../../shards/feed/contract.ts';
import type { Driver } from '../cluster/contract.ts';
import { lossBehind } from '../cluster/failure.ts';
import { aggregationFor } from './aggregation/choose.ts';
import { flatSize } from './aggregation/slices.ts';
import { executorsForFit } from './executor-choice.ts';
import type { LocalSnapshots } from './local-snapshots.ts';
import type { Block, BlockOutcome, ReplicaDescription, TrainingSetup, WeightState } from './protocol.ts';
import { RemoteReplicas } from './remote-replicas.ts';
import { type Rescued, rescue } from './rescue.ts';
import { SnapshotTimer } from './snapshot-timer.ts';

export interface Recovery {
  /** Steps that had to be run again. */
  readonly replayed: number;
  readonly seconds: number;
}

export interface SupervisorListeners {
  /** Called each time the replicas are opened, with their descriptions in rank order. */
  readonly onOpen?: (descriptions: readonly ReplicaDescription[]) => void;
  readonly onRecovery?: (recovery: Recovery) => void;
}

/** 256 MiB. */
const MIN_WEIGHTS_TO_UNLOAD = 2 ** 26;

/** Ratios of work to snapshot cost. The two kinds of snapshot then take 0.5% and 1.7% of a fit. */
const WORK_PER_SNAPSHOT = { fetched: 200, local: 60 };

const secondsSince = (start: number): number => (performance.now() - start) / 1000;

/**
 * Manages the replicas of one fit on the driver. When an executor is lost, it opens new replicas from the survivors'
 * state, or else from its snapshot, replaying the journal of blocks run since. The caller never sees a step twice.
 */
export class Supervisor {
  readonly #driver: Driver;
  readonly #feed: Feed;
  readonly #setup: TrainingSetup;
  readonly #listeners: SupervisorListeners;
  readonly #stopListening: () => void;
  readonly #timer = new SnapshotTimer(WORK_PER_SNAPSHOT.fetched);
  readonly #localTimer = new SnapshotTimer(WORK_PER_SNAPSHOT.local);
  #snapshot: readonly WeightState[];
  #journal: Block[] = [];
  #localSnapshots: LocalSnapshots | undefined;
  /** How many of the journal's blocks the latest local snapshot includes. */
  #blocksKeptLocally = 0;
  /** The current weights, if they have been fetched since the last block. */
  #current: readonly WeightState[] | undefined;
  /** Set once the replicas have replayed the journal. */
  #replicas: RemoteReplicas | undefined;
  /** The cluster's generation when the replicas were opened. */
  #generation = 0;
  #failedAt: number | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    driver: Driver,
    feed: Feed,
    setup: TrainingSetup,
    weights: readonly WeightState[],
    listeners: SupervisorListeners = {},
  ) {
    this.#driver = driver;
    this.#feed = feed;
    this.#setup = setup;
    this.#listeners = listeners;
    this.#snapshot = this.#current = weights;
    this.#stopListening = driver.onLeaving(() => this.#enqueue(() => this.#handOver()));
  }

  /** The outcome may have fewer steps than the block, if the block ended early or an executor was lost. */
  run(asked: Block): Promise<BlockOutcome> {
    // A rescue from within the block is adopted only once the cluster allows another attempt. Until then the weights
    // must stay at the last step that the caller has seen.
    let rescued: { weights: readonly WeightState[]; outcome: BlockOutcome } | undefined;
    return this.#recovering(async () => {
      if (rescued) {
        this.#startFrom(rescued.weights);
        return rescued.outcome;
      }
      const block = this.#failedAt === undefined ? asked : this.#shortened(asked);
      const replicas = await this.#ready();
      if (this.#isSettled && this.#localTimer.isDue) await this.#takeLocalSnapshot();
      const started = performance.now();
      try {
        const reports = await replicas.run(block);
        const outcome = { executors: replicas.executors, reports, seconds: secondsSince(started) };
        this.#appendToJournal(block, outcome);
        return outcome;
      } catch (error) {
        const seconds = secondsSince(started);
        const saved = await this.#abandon(error, block);
        if (saved?.part) rescued = { weights: saved.weights, outcome: { ...saved.part, seconds } };
        throw error;
      }
    });
  }

  get isSnapshotDue(): boolean {
    return this.#isSettled && this.#timer.isDue;
  }

  get hasWeightsAtHand(): boolean {
    return this.#current !== undefined;
  }

  /** The current weights and optimizer state. The returned arrays are never modified. */
  async weights(): Promise<readonly WeightState[]> {
    return this.#current ?? this.#recovering(async () => this.#current ?? this.#fetch(await this.#ready()));
  }

  /** Makes training continue from `weights` instead of the current ones. */
  replace(weights: readonly WeightState[]): Promise<void> {
    return this.#enqueue(async () => {
      await this.#closeReplicas();
      this.#startFrom(weights);
    });
  }

  /**
   * Frees memory before scoring, which loads a second copy of the model. Executors close a very large model if the
   * driver has its current state, and the next block reloads it.
   */
  unloadIfLarge(): Promise<void> {
    const isLarge = flatSize(this.#setup.program.signature) >= MIN_WEIGHTS_TO_UNLOAD;
    return this.#enqueue(async () => {
      if (isLarge && this.#journal.length === 0) await this.#closeReplicas();
    });
  }

  close(): Promise<void> {
    this.#stopListening();
    return this.#enqueue(() => this.#closeReplicas().then(() => this.#localSnapshots?.close()));
  }

  /** Under model averaging, optimizer state differs between executors until a block with `settle` averages it. */
  get #isSettled(): boolean {
    return this.#journal.at(-1)?.settle ?? true;
  }

  /** The block was sized for the speed before the loss, but a replacement starts cold, and executors may be fewer. */
  #shortened(block: Block): Block {
    if (!aggregationFor(this.#setup.aggregation).stepsTogether) return block;
    return { ...block, rates: block.rates.subarray(0, Math.ceil(block.rates.length / 8)) };
  }

  #startFrom(weights: readonly WeightState[]): void {
    this.#snapshot = this.#current = weights;
    this.#journal = [];
    this.#blocksKeptLocally = 0;
    this.#timer.restart();
    this.#localTimer.restart();
  }

  async #takeLocalSnapshot(): Promise<void> {
    const [started, isTypical] = [performance.now(), this.#localSnapshots?.isWarm];
    if (!(await this.#localSnapshots?.take())) return;
    this.#blocksKeptLocally = this.#journal.length;
    if (isTypical) this.#localTimer.addCost(secondsSince(started));
    this.#localTimer.restart();
  }

  /** Makes the latest local snapshot the base for a replay, drops the blocks that it includes, and closes its files. */
  async #adoptLocalSnapshot(): Promise<void> {
    if (this.#localSnapshots && this.#blocksKeptLocally > 0) {
      this.#snapshot = await this.#localSnapshots.read(this.#snapshot);
      this.#journal.splice(0, this.#blocksKeptLocally);
      this.#blocksKeptLocally = 0;
      if (this.#journal.length === 0) this.#current = this.#snapshot;
    }
    this.#localSnapshots?.close();
  }

  #appendToJournal(block: Block, { reports, seconds }: BlockOutcome): void {
    // A replay must run the same steps. With another number of executors a loss value may round across a bound.
    const rates = block.rates.subarray(0, reports[0].steps);
    this.#journal.push({ ...block, rates, lossBelow: undefined, lossAbove: undefined, traceSteps: [] });
    this.#current = undefined;
    this.#timer.addWork(seconds);
    this.#localTimer.addWork(seconds);
  }

  async #recovering<Result>(work: () => Promise<Result>): Promise<Result> {
    const attempt = async (settledAt: number): Promise<{ result: Result } | undefined> => {
      try {
        if (this.#generation !== this.#driver.generation) await this.#handOver();
        // More executors may have gone meanwhile, leaving too few. A new attempt waits for their replacements.
        return this.#driver.generation === settledAt ? { result: await work() } : undefined;
      } catch (error) {
        await this.#abandon(error);
        throw error;
      }
    };
    for (;;) {
      // Only the attempt is queued, not the recovery: that may wait for a hand-over, which needs the queue too.
      const done = await this.#driver.recovering(() => {
        const { generation } = this.#driver;
        return this.#enqueue(() => attempt(generation));
      });
      if (done) return done.result;
    }
  }

  async #ready(): Promise<RemoteReplicas> {
    this.#replicas ??= await this.#openReplicas();
    return this.#replicas;
  }

  /** Closes the replicas after a change of membership. If possible, takes their state first, to avoid a replay. */
  async #handOver(): Promise<void> {
    const replicas = this.#replicas;
    if (!replicas) return;
    try {
      if (!replicas.ids.every((id) => this.#driver.isAlive(id))) await this.#rescue(replicas);
      else if (this.#isSettled) await this.#fetch(replicas);
    } catch (error) {
      await this.#abandon(error);
      throw error;
    }
    await this.#closeReplicas();
  }

  /** Closes the replicas after a failure. */
  async #abandon(error: unknown, interrupted?: Block): Promise<Rescued | undefined> {
    this.#failedAt ??= performance.now();
    const rescued = this.#replicas && lossBehind(error) ? await this.#rescue(this.#replicas, interrupted) : undefined;
    await this.#closeReplicas();
    return rescued;
  }

  async #rescue(replicas: RemoteReplicas, interrupted?: Block): Promise<Rescued | undefined> {
    this.#failedAt ??= performance.now();
    if (!aggregationFor(this.#setup.aggregation).stepsTogether) return undefined;
    const request = { previous: this.#snapshot, interrupted, stepsKept: this.#current ? replicas.steps : undefined };
    // If another executor is lost during the rescue, recovery falls back on the snapshot.
    const rescued = await rescue(this.#driver, replicas, this.#setup, request).catch((error) => {
      if (!lossBehind(error)) throw error;
      return undefined;
    });
    if (rescued && !rescued.part) this.#startFrom(rescued.weights);
    return rescued;
  }

  async #openReplicas(): Promise<RemoteReplicas> {
    this.#generation = this.#driver.generation;
    const replicas = new RemoteReplicas(this.#driver, executorsForFit(this.#driver, this.#setup), this.#setup);
    await this.#adoptLocalSnapshot();
    const replayed = this.#journal.reduce((steps, { rates }) => steps + rates.length, 0);
    try {
      // Survivors compile while a replacement rebuilds partitions. Both must have ended before the replicas are closed.
      const tasks = [this.#feed.place(replicas.ids), replicas.open(this.#snapshot)];
      await Promise.allSettled(tasks);
      await Promise.all(tasks);
      const started = performance.now();
      await replicas.load(this.#snapshot);
      this.#timer.addCost(secondsSince(started));
      this.#listeners.onOpen?.(replicas.descriptions);
      for (const block of this.#journal) await replicas.run(block);
      this.#localSnapshots = replicas.localSnapshots(this.#snapshot);
    } catch (error) {
      await replicas.close();
      throw error;
    }
    if (this.#failedAt !== undefined) this.#listeners.onRecovery?.({ replayed, seconds: secondsSince(this.#failedAt) });
    this.#failedAt = undefined;
    return replicas;
  }

  async #fetch(replicas: RemoteReplicas): Promise<readonly WeightState[]> {
    let weights = this.#current;
    if (!weights) {
      const started = performance.now();
      weights = this.#current = await replicas.fetch(this.#snapshot);
      this.#timer.addCost(secondsSince(started));
    }
    if (this.#isSettled) this.#startFrom(weights);
    return weights;
  }

  async #closeReplicas(): Promise<void> {
    const replicas = this.#replicas;
    this.#replicas = undefined;
    await replicas?.close();
  }

  #enqueue<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }
}
