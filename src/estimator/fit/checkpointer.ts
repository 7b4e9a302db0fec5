import type { Warn } from '../../../shards/features/warnings.ts';
import type { Checkpoint, CheckpointStore } from '../../checkpoint/store.ts';
import type { WeightState } from '../../training/protocol.ts';
import { storeFor, toCheckpoint } from '../checkpoints.ts';
import type { FitOptions } from '../options.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { EstimatorState } from '../state.ts';

const DEFAULT_KEPT = 5;

/** One fit's hold on `modelDir`. */
export class Checkpointer {
  readonly unlock: () => Promise<void>;
  readonly #store: CheckpointStore;
  readonly #settings: EstimatorSettings;
  readonly #memory: EstimatorState;
  readonly #keep: number;

  static async open(
    settings: EstimatorSettings,
    memory: EstimatorState,
    options: FitOptions,
  ): Promise<Checkpointer | undefined> {
    if (!settings.modelDir && !options.checkpointTrigger && !options.resume) return undefined;
    const store = storeFor(settings, options.resume ? 'resume' : 'checkpointTrigger');
    return new Checkpointer(store, await store.lock(), settings, memory, options.keepCheckpoints ?? DEFAULT_KEPT);
  }

  private constructor(
    store: CheckpointStore,
    unlock: () => Promise<void>,
    settings: EstimatorSettings,
    memory: EstimatorState,
    keep: number,
  ) {
    this.unlock = unlock;
    this.#store = store;
    this.#settings = settings;
    this.#memory = memory;
    this.#keep = keep;
  }

  newest(warn: Warn): Promise<Checkpoint | undefined> {
    return this.#store.newest((message) => warn({ kind: 'checkpoint', message }));
  }

  /** An earlier run's higher steps would pass for this run's newest, so they move to the folder that this returns. */
  async claim(resumed: boolean): Promise<string | undefined> {
    const isOwn = resumed || this.#memory.ownsModelDir;
    const movedTo = isOwn ? undefined : await this.#store.setAside();
    this.#memory.ownsModelDir = true;
    return movedTo;
  }

  write(weights: readonly WeightState[], best: boolean): Promise<unknown> {
    return this.#store.write(toCheckpoint(this.#settings, this.#memory, weights), { keep: this.#keep, best });
  }
}
