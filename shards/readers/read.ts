/**
 * Readers turn files into shards. The driver lists the files and cuts them into extents; the executors parse them.
 * What is read depends on the files and the options alone, and a file that changes afterwards is never read again.
 */
import { basename } from 'node:path';
import { driverOf } from '../../src/cluster/cluster.ts';
import type { CallOptions, Driver, TaskCaller } from '../../src/cluster/contract.ts';
import { checkColumnCount } from '../arrow/table.ts';
import { unknownColumn } from '../core/columns.ts';
import type { BuildJob, PartitionInfo } from '../core/contract.ts';
import { inLanes } from '../core/lanes.ts';
import { Lineage } from '../core/lineage.ts';
import { homeOf } from '../core/placement.ts';
import { deliver } from './files/deliver.ts';
import { type Listing, listFiles, type Paths } from './files/list.ts';
import { type Extent, type SourceFile, sizeOf } from './files/source.ts';
import type { ReadOptions, ReadWarning } from './options.ts';
import { ReadProgress } from './progress.ts';
import type * as readerTasks from './tasks.ts';

type Tasks = typeof readerTasks;

/** Calls a task on the executor that the extents were delivered to. */
export type TaskCall = <Name extends keyof Tasks>(
  task: Name,
  input: Parameters<Tasks[Name]>[0],
) => Promise<Awaited<ReturnType<Tasks[Name]>>>;

/** One call of a reader, on the driver. */
export class Read {
  readonly subject: string;
  readonly files: readonly SourceFile[];
  readonly #driver: Driver;
  readonly #options: ReadOptions;

  private constructor(subject: string, files: readonly SourceFile[], driver: Driver, options: ReadOptions) {
    this.subject = subject;
    this.files = files;
    this.#driver = driver;
    this.#options = options;
  }

  static async open(subject: string, paths: Paths, listing: Listing, options: ReadOptions): Promise<Read> {
    const files = await listFiles(subject, paths, listing);
    return new Read(subject, files, await driverOf(options.cluster), options);
  }

  /** Runs `ask` once for each group of extents, spread over the executors. */
  async survey<Part extends Extent, Answer>(
    groups: readonly (readonly Part[])[],
    ask: (call: TaskCall, extents: Part[], group: number) => Promise<Answer>,
  ): Promise<Answer[]> {
    const answers: Answer[] = [];
    await this.#driver.recovering(() => {
      const { members } = this.#driver;
      return inLanes(
        [...groups.keys()].filter((group) => !(group in answers)),
        (group) => homeOf(group, members).id,
        async (group, ...site) => {
          answers[group] = await this.#on(groups[group], site, (call, extents) => ask(call, extents, group));
        },
      );
    });
    return answers;
  }

  /** Builds one partition from each group of extents. */
  async build<Part extends Extent>(
    groups: readonly (readonly Part[])[],
    make: (call: TaskCall, extents: Part[], job: BuildJob) => Promise<PartitionInfo>,
  ): Promise<Lineage> {
    const title = `Reading ${this.files.length === 1 ? basename(this.files[0].name) : `${this.files.length} files`}`;
    let progress =
      this.#options.verbose === false ? undefined : new ReadProgress(title, sizeOf(groups.flat()), process.stderr);
    try {
      return await Lineage.build(this.#driver, {
        partitions: groups.length,
        build: async (job, ...site) => {
          const info = await this.#on(groups[job.partition], site, (call, extents) => make(call, extents, job));
          progress?.advance(sizeOf(groups[job.partition]));
          return info;
        },
      });
    } finally {
      progress?.close();
      progress = undefined;
    }
  }

  /** The columns to read, given those of each file. Columns are matched by name. */
  columnsAmong(headers: readonly { readonly file: SourceFile; readonly names: readonly string[] }[]): string[] {
    const all = new Set(headers.flatMap(({ names }) => names));
    const chosen = [...(this.#options.columns ?? all)];
    const unknown = chosen.find((name) => !all.has(name));
    if (unknown !== undefined) throw unknownColumn(unknown, [...all], this.subject);
    checkColumnCount(chosen.length);
    for (const { file, names } of headers) {
      const own = new Set(names);
      const lacking = chosen.filter((name) => !own.has(name)).map((name) => `"${name}"`);
      if (lacking.length === 0) continue;
      this.warn(
        `${file.name} lacks ${lacking.slice(0, 10).join(', ')}, which other files have, so its rows are null there.`,
      );
      break;
    }
    return chosen;
  }

  warn(problem: string, details?: Omit<ReadWarning, 'message'>): void {
    const message = `${this.subject}: ${problem}`;
    if (this.#options.onWarning) this.#options.onWarning({ message, ...details });
    else console.warn(message);
  }

  #on<Part extends Extent, Result>(
    extents: readonly Part[],
    [executorId, options]: [number, CallOptions],
    use: (call: TaskCall, extents: Part[]) => Promise<Result>,
  ): Promise<Result> {
    const tasks: TaskCaller<Tasks> = this.#driver.tasks('readers');
    const call: TaskCall = (task, input) => tasks.call(executorId, task, input, options);
    return deliver({ driver: this.#driver, executorId, options }, extents, (reachable) => use(call, reachable));
  }
}
