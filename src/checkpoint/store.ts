/**
 * The checkpoints of one run. Files are written atomically. A name holds the step and whether it was the best so far,
 * so there is no index that could disagree with the files. Any process may read while one writes.
 */
import {
  ChangedFileError,
  type FolderLock,
  isMissing,
  join,
  move,
  namesIn,
  remove,
  replaceFile,
  resolve,
} from '../storage/index.ts';
import { type Checkpoint, DamagedCheckpointError, encodeCheckpoint, readCheckpointFile } from './format.ts';
import { lockFolder } from './lock.ts';

export type { Checkpoint } from './format.ts';

const FILE_NAME = /^step-(\d+)(\.best)?\.ckpt$/;
const LISTED_STEPS = 10;
const MAX_LISTINGS = 20;

interface Entry {
  readonly name: string;
  readonly step: number;
  readonly best: boolean;
}

export class CheckpointStore<State = unknown> {
  readonly #folder: string;
  #lock?: FolderLock;

  constructor(modelDir: string) {
    this.#folder = resolve(modelDir);
  }

  /** Creates the folder and locks it for writing. Returns a function that releases the lock. */
  async lock(): Promise<() => Promise<void>> {
    const lock = await lockFolder(this.#folder).catch((cause: NodeJS.ErrnoException) => {
      if (!cause.code) throw cause;
      throw new Error(`modelDir ${this.#folder} must be a folder that can be written. ${cause.message}`, { cause });
    });
    this.#lock = lock;
    return async () => {
      if (this.#lock === lock) this.#lock = undefined;
      await lock.release();
    };
  }

  /** Writes a checkpoint, then removes all but the last `keep` and the best. Its arrays must not change meanwhile. */
  async write(checkpoint: Checkpoint<State>, { keep, best }: { keep: number; best: boolean }): Promise<void> {
    const { iteration } = checkpoint;
    if (!Number.isSafeInteger(iteration) || iteration < 0) throw new RangeError(`${iteration} is not a step.`);
    if (!(keep >= 1)) throw new RangeError(`At least one checkpoint must be kept, not ${keep}.`);
    await this.#lock?.confirm();

    const before = await this.#entries();
    // Later steps are from before a rollback to an earlier checkpoint. If left here, a resume would pick them.
    await this.#moveAside(before.filter(({ step }) => step > iteration));
    const isBest = best || before.some((entry) => entry.step === iteration && entry.best);
    const name = `step-${String(iteration).padStart(9, '0')}${isBest ? '.best' : ''}.ckpt`;
    await replaceFile(this.#pathOf(name), encodeCheckpoint(checkpoint)).catch((cause: NodeJS.ErrnoException) => {
      throw Object.assign(new Error(`${cause.message} Earlier checkpoints are unharmed.`, { cause }), {
        code: cause.code,
      });
    });

    const earlier = before.filter(({ step }) => step < iteration);
    const kept = new Set(earlier.slice(Math.max(0, earlier.length - (keep - 1))));
    const bestKept = isBest ? undefined : earlier.findLast((entry) => entry.best);
    for (const entry of before) {
      const stays = entry.step > iteration || entry.name === name || entry === bestKept || kept.has(entry);
      if (!stays) await remove(this.#pathOf(entry.name));
    }
  }

  /** The steps that have a checkpoint, in rising order. */
  async steps(): Promise<number[]> {
    return [...new Set((await this.#entries()).map(({ step }) => step))];
  }

  read(which: number | 'best'): Promise<Checkpoint<State>> {
    return this.#withEntries((entries) => {
      const entry = entries.findLast(({ step, best }) => (which === 'best' ? best : step === which));
      if (entry) return this.#read(entry);
      const steps = entries.map(({ step }) => step);
      const listed = (steps.length > LISTED_STEPS ? '…, ' : '') + steps.slice(-LISTED_STEPS).join(', ');
      const wanted =
        which === 'best' ? 'best checkpoint, which takes a fit with validation' : `checkpoint of step ${which}`;
      throw new RangeError(`${this.#folder} has no ${wanted}. ${listed ? `It has steps ${listed}.` : 'It has none.'}`);
    });
  }

  /** The newest undamaged checkpoint, or undefined if there are none. Throws if all are damaged. */
  newest(onDamaged: (message: string) => void): Promise<Checkpoint<State> | undefined> {
    return this.#withEntries(async (entries) => {
      for (const entry of entries.toReversed()) {
        try {
          return await this.#read(entry);
        } catch (error) {
          if (!(error instanceof DamagedCheckpointError)) throw error;
          if (entry === entries[0]) {
            const advice = 'There is no earlier one. Restore a copy, or train afresh without resume.';
            throw new Error(`${error.message} ${advice}`, { cause: error });
          }
          onDamaged(`${error.message} Using an earlier one.`);
        }
      }
      return undefined;
    });
  }

  /** Moves all checkpoints to a new subfolder, and returns its path. A new run then neither reads nor deletes them. */
  async setAside(): Promise<string | undefined> {
    return this.#moveAside(await this.#entries());
  }

  async #moveAside(entries: readonly Entry[]): Promise<string | undefined> {
    if (entries.length === 0) return undefined;
    const taken = (await namesIn(this.#folder)).map((name) => Number(/^earlier-(\d+)$/.exec(name)?.[1] ?? 0));
    const aside = this.#pathOf(`earlier-${taken.reduce((a, b) => Math.max(a, b), 0) + 1}`);
    for (const { name } of entries) await move(this.#pathOf(name), join(aside, name));
    return aside;
  }

  // The writer may remove a file between the listing and the read, so retry with a new listing.
  async #withEntries<Result>(use: (entries: Entry[]) => Promise<Result>): Promise<Result> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await use(await this.#entries());
      } catch (error) {
        if (!(isMissing(error) || error instanceof ChangedFileError) || attempt === MAX_LISTINGS) throw error;
      }
    }
  }

  async #entries(): Promise<Entry[]> {
    const entries = (await namesIn(this.#folder)).flatMap((name) => {
      const match = FILE_NAME.exec(name);
      return match ? [{ name, step: Number(match[1]), best: match[2] !== undefined }] : [];
    });
    return entries.sort((a, b) => a.step - b.step || Number(a.best) - Number(b.best));
  }

  #read({ name }: Entry): Promise<Checkpoint<State>> {
    return readCheckpointFile(this.#pathOf(name)) as Promise<Checkpoint<State>>;
  }

  #pathOf(name: string): string {
    return join(this.#folder, name);
  }
}
