/** A job from all its sources: flags override the job file, which overrides the job of a run that is resumed. */
import { exists, join } from '../../storage/index.ts';
import { JOB_FLAGS } from '../flags.ts';
import { RUN_FILES } from '../run-folder.ts';
import { DEFAULT_OPTIMIZER, hiddenLayers } from '../training/defaults.ts';
import { JobError, type KeyPath } from './error.ts';
import { type JobFile, readJobFile, withPathsFrom } from './file.ts';
import { checkJob, type Job, SECTIONS } from './format.ts';
import { withOption } from './part.ts';

export interface JobFlags {
  readonly config?: string;
  readonly out?: string;
  readonly resume?: boolean;
  readonly executors?: number;
  readonly hidden?: number[];
  readonly dropout?: number;
  readonly learningRate?: number;
  readonly [attribute: string]: unknown;
}

/** Mutually exclusive keys. Setting one in a later source removes the other from the earlier sources. */
const ALTERNATIVES = [
  ['data.validation', 'data.validationSplit'],
  ['training.batchSize', 'training.batchSizePerExecutor'],
  ['training.epochs', 'triggers.end'],
].map((pair) => pair.map((key) => key.split('.')));

export class JobSources {
  #job: Job = {};
  readonly #files: JobFile[] = [];
  readonly #flagged: { path: KeyPath; flag: string }[] = [];

  /** Calls `work` with the job. A `JobError` is prefixed with the flag or the file position that set its key. */
  static async use<Result>(
    data: readonly string[],
    flags: JobFlags,
    work: (job: Job) => Promise<Result>,
  ): Promise<Result> {
    const sources = new JobSources();
    try {
      await sources.#gather(data, flags);
      return await work(sources.#job);
    } catch (cause) {
      throw cause instanceof JobError ? new Error(sources.#locate(cause.path) + cause.message, { cause }) : cause;
    }
  }

  async #gather(data: readonly string[], flags: JobFlags): Promise<void> {
    if (flags.config !== undefined) this.#files.push(await readJobFile(flags.config));
    const out = flags.out ?? this.#files[0]?.job.out;
    const saved = flags.resume && out && join(out, RUN_FILES.job);
    if (saved && (await exists(saved))) this.#files.unshift(await readJobFile(saved));
    for (const { job } of this.#files) this.#override(job);

    const given: Record<string, unknown> = {
      ...(out !== undefined && { out }),
      ...(data.length > 0 && { data: { train: data } }),
    };
    for (const { option, path } of JOB_FLAGS) {
      const value = flags[option.attributeName()];
      if (value === undefined) continue;
      given[path[0]] = path.length === 1 ? value : { ...(given[path[0]] as object), [path[1]]: value };
      this.#flagged.push({ path, flag: option.long as string });
    }
    this.#override(withPathsFrom('.', checkJob(given)));
    this.#applyShorthands(flags);
  }

  #applyShorthands({ hidden, dropout, model, learningRate, executors }: JobFlags): void {
    const job = this.#job;
    if (hidden !== undefined || dropout !== undefined) {
      if (model !== undefined)
        throw new Error('--hidden and --dropout describe a network, and --model gives one. Use one or the other.');
      if (hidden === undefined && job.model !== undefined)
        throw new Error("--dropout would replace the job's model. Give --hidden as well.");
      job.model = hiddenLayers(hidden, dropout);
      this.#flagged.push({ path: ['model'], flag: '--hidden or --dropout' });
    }
    if (learningRate !== undefined) {
      job.optimizer = withOption(job.optimizer ?? DEFAULT_OPTIMIZER, { learningRate });
      this.#flagged.push({
        path: ['optimizer', Object.keys(job.optimizer)[0], 'learningRate'],
        flag: '--learning-rate',
      });
    }
    if (executors !== undefined) {
      job.cluster = withOption(job.cluster ?? 'local', { executors });
      this.#flagged.push({ path: ['cluster', Object.keys(job.cluster)[0], 'executors'], flag: '--executors' });
    }
  }

  #override(later: Job): void {
    const earlier = structuredClone(this.#job);
    for (const pair of ALTERNATIVES) {
      for (const [[section, key], chosen] of [pair, pair.toReversed()]) {
        if (valueAt(later, chosen) !== undefined) Reflect.deleteProperty(Object(valueAt(earlier, [section])), key);
      }
    }
    const sections = SECTIONS.filter((section) => later[section]).map((section) => [
      section,
      { ...earlier[section], ...later[section] },
    ]);
    this.#job = { ...earlier, ...later, ...Object.fromEntries(sections) };
  }

  #locate(path: KeyPath): string {
    const flagged = this.#flagged.findLast((entry) => entry.path.every((key, index) => key === path[index]));
    if (flagged) return `${flagged.flag}: `;
    const owned = path.slice(0, (SECTIONS as readonly unknown[]).includes(path[0]) ? 2 : 1);
    const file = this.#files.findLast(({ job }) => valueAt(job, owned) !== undefined);
    return file ? `${file.locate(path)}: ` : '';
  }
}

function valueAt(job: Job, path: KeyPath): unknown {
  return path.reduce<unknown>((value, key) => Reflect.get(Object(value), key), job);
}
