/** The journal of a search on disk: its settings, and the trials that have ended. */
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { type FolderLock, join, readIfPresent, replaceFile, takeLock } from '../../../storage/index.ts';
import type { SearchSpace } from './space.ts';
import type { TrialResult } from './trial.ts';

export const SEARCH_FILE = 'search.json';
const FORMAT = 'shardfit-search';
const VERSION = 1;

export interface SearchSettings {
  readonly space: SearchSpace;
  readonly seed: number;
  readonly higherIsBetter: boolean;
  readonly stopEarly: boolean;
}

// JSON stores a non-finite number as null.
const score = z.union([z.number(), z.null().transform(() => Number.NaN)]);

const storedSchema = z.looseObject({
  format: z.literal(FORMAT),
  version: z.literal(VERSION),
  trials: z.array(
    z.object({
      index: z.int().min(0),
      params: z.record(z.string(), z.unknown()),
      state: z.enum(['complete', 'stopped', 'interrupted', 'failed']),
      score,
      reports: z.array(score),
      error: z.string().optional(),
    }),
  ),
});

export class Journal {
  readonly #path: string;
  readonly #settings: SearchSettings;
  readonly #lock: FolderLock;
  readonly #trials: Map<number, TrialResult>;
  #writing: Promise<unknown> = Promise.resolve();

  private constructor(path: string, settings: SearchSettings, lock: FolderLock, trials: readonly TrialResult[]) {
    this.#path = path;
    this.#settings = settings;
    this.#lock = lock;
    this.#trials = new Map(trials.map((trial) => [trial.index, trial]));
  }

  static async open(dir: string, settings: SearchSettings, resume: boolean): Promise<Journal> {
    const advice = 'Wait for it to end, or give this one a folder of its own.';
    const lock = await takeLock(dir, { prefix: 'search-lock', holder: 'search', attempts: 4, advice });
    try {
      const path = join(dir, SEARCH_FILE);
      const bytes = await readIfPresent(path);
      if (bytes && !resume) {
        throw new Error(
          `tune: ${dir} holds a search already. To continue it, pass \`resume: true\`. Otherwise give another folder.`,
        );
      }
      return new Journal(path, settings, lock, bytes ? trialsIn(path, bytes, settings) : []);
    } catch (error) {
      await lock.release();
      throw error;
    }
  }

  /** A trial that need not run again. One that failed or timed out is retried, since the cause may be temporary. */
  finished(index: number): TrialResult | undefined {
    const trial = this.#trials.get(index);
    return trial?.state === 'complete' || trial?.state === 'stopped' ? trial : undefined;
  }

  add(trial: TrialResult): Promise<void> {
    this.#trials.set(trial.index, trial);
    const written = this.#writing.then(async () => {
      await this.#lock.confirm();
      const trials = [...this.#trials.values()].sort((a, b) => a.index - b.index);
      const stored = { format: FORMAT, version: VERSION, ...this.#settings, trials };
      await replaceFile(this.#path, `${JSON.stringify(stored, null, 2)}\n`);
    });
    this.#writing = written.catch(() => {});
    return written;
  }

  close(): Promise<void> {
    return this.#lock.release();
  }
}

function trialsIn(path: string, bytes: Buffer, settings: SearchSettings): TrialResult[] {
  const damaged = (cause: unknown): Error =>
    new Error(`${path} is damaged, or is not a search. Restore it from a copy, or give another folder.`, { cause });
  let json: Record<string, unknown>;
  try {
    json = Object(JSON.parse(new TextDecoder().decode(bytes)));
  } catch (cause) {
    throw damaged(cause);
  }
  if (json.format === FORMAT && Number(json.version) > VERSION) {
    throw new Error(
      `${path} has format version ${json.version}, and this release reads up to ${VERSION}. Upgrade shardfit.`,
    );
  }
  const parsed = storedSchema.safeParse(json);
  if (!parsed.success) throw damaged(parsed.error);
  for (const [key, given] of Object.entries(JSON.parse(JSON.stringify(settings)))) {
    if (isDeepStrictEqual(json[key], given)) continue;
    throw new Error(
      `tune: the search in ${path} began with another "${key}": ${JSON.stringify(json[key])}. Give the same, or another folder.`,
    );
  }
  return parsed.data.trials;
}
