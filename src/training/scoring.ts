/** The driver's side of `evaluate` and `predict`. Rows stay on the executors; tallies come back. */
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Lineage } from '../../shards/core/lineage.ts';
import type { Feed } from '../../shards/feed/contract.ts';
import type { Driver, TaskCaller } from '../cluster/contract.ts';
import { flatSize } from './aggregation/slices.ts';
import type { ForwardSetup } from './forward.ts';
import type { WeightState } from './protocol.ts';
import { Interleaving } from './schedule.ts';
import type * as trainingTasks from './tasks.ts';
import { sendRanges, valueRanges } from './transfer.ts';

/** The values must not be modified while a remote model uses them. */
export type Weights = readonly Pick<WeightState, 'values'>[];

type Tasks = TaskCaller<typeof trainingTasks>;

/** A larger model takes longer to send than to compile, and its copy would cost memory all through a fit. */
const MAX_KEPT_WEIGHTS = 2 ** 22;

/**
 * Keeps a model loaded on the executors between tallies, because loading compiles it, which can take longer than the
 * tally. Every call must have the same program, metrics and columns.
 */
export class KeptModel {
  #loaded?: { readonly model: RemoteModel; readonly meanSteps: readonly number[] };

  /** For each partition in order, one tally for each metric. The `rows` scored are drawn from all partitions. */
  async tally(feed: Feed, setup: ForwardSetup, weights: Weights, rows: number): Promise<unknown[][]> {
    const { meanSteps } = setup;
    // This is the one part of a setup that depends on the rows' values.
    if (!isDeepStrictEqual(meanSteps, this.#loaded?.meanSteps)) await this.unload();
    this.#loaded ??= { model: new RemoteModel(feed.lineage.driver, setup, weights), meanSteps };
    const { model } = this.#loaded;
    await model.replaceWeights(weights);
    const counts = new Interleaving(feed.sizes).countsBefore(rows);
    return feed.lineage.map((ref, executorId, options) =>
      model.use(executorId, (tasks, handle) =>
        tasks.call(executorId, 'tally', { handle, ref, rows: counts[ref.partition] }, options),
      ),
    );
  }

  async unloadIfLarge(): Promise<void> {
    if (this.#loaded && this.#loaded.model.weightCount > MAX_KEPT_WEIGHTS) await this.unload();
  }

  async unload(): Promise<void> {
    await this.#loaded?.model.unload();
    this.#loaded = undefined;
  }
}

export async function predictPartitions(
  source: Lineage,
  feed: Feed,
  setup: ForwardSetup,
  weights: Weights,
): Promise<Lineage> {
  const model = new RemoteModel(source.driver, setup, weights);
  try {
    return await Lineage.build(source.driver, {
      partitions: feed.sizes.length,
      parents: [source, feed.lineage],
      build: (job, executorId, options) =>
        model.use(executorId, (tasks, handle) => tasks.call(executorId, 'predict', { handle, job }, options)),
    });
  } finally {
    await model.unload();
  }
}

/** Sends the program and weights to an executor once, when it is first given a partition. */
class RemoteModel {
  readonly #tasks: Tasks;
  readonly #handles = new Map<number, string>();
  readonly #setup: ForwardSetup;
  #weights: Weights;
  #keepLoaded = true;

  constructor(driver: Driver, setup: ForwardSetup, weights: Weights) {
    this.#tasks = driver.tasks('training');
    this.#setup = setup;
    this.#weights = weights.map(({ values }) => ({ values }));
  }

  get weightCount(): number {
    return flatSize(this.#setup.program.signature);
  }

  /** An executor that fails to receive the weights reloads the model at its next use. */
  async replaceWeights(weights: Weights): Promise<void> {
    if (weights.every(({ values }, index) => isDeepStrictEqual(values, this.#weights[index].values))) return;
    this.#weights = weights.map(({ values }) => ({ values }));
    await Promise.all([...this.#handles].map((loaded) => this.#sendWeights(...loaded).catch(() => {})));
  }

  /** Calls for one executor must not overlap. */
  async use<Result>(executorId: number, work: (tasks: Tasks, handle: string) => Promise<Result>): Promise<Result> {
    let handle = this.#handles.get(executorId);
    if (handle === undefined) {
      handle = randomUUID();
      await this.#tasks.call(executorId, 'openForward', { handle, setup: this.#setup });
      this.#handles.set(executorId, handle);
      await this.#sendWeights(executorId, handle);
    }
    try {
      return await work(this.#tasks, handle);
    } finally {
      if (!this.#keepLoaded) await this.#unloadFrom(executorId);
    }
  }

  /** A lost partition of predictions may still be rebuilt afterwards. The model is then loaded just for that call. */
  async unload(): Promise<void> {
    this.#keepLoaded = false;
    await Promise.all([...this.#handles.keys()].map((executorId) => this.#unloadFrom(executorId)));
  }

  async #sendWeights(executorId: number, handle: string): Promise<void> {
    const shipment = { executorId, ranges: valueRanges(this.#setup.program.signature) };
    await sendRanges(this.#weights, [shipment], ({ ranges }, values) =>
      this.#tasks.call(executorId, 'writeForward', { handle, ranges, values }),
    ).catch(async (error) => {
      await this.#unloadFrom(executorId);
      throw error;
    });
  }

  async #unloadFrom(executorId: number): Promise<void> {
    const handle = this.#handles.get(executorId);
    this.#handles.delete(executorId);
    // A lost executor has nothing left to free.
    if (handle) await this.#tasks.call(executorId, 'closeForward', { handle }).catch(() => {});
  }
}
