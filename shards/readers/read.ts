import { basename } from 'node:path';
import { driverOf } from '../../src/cluster/base-cluster.ts';
import type { CallOptions, Driver, TaskCaller } from '../../src/cluster/contract.ts';
import { checkOptions } from '../../src/options/check.ts';
import { checkColumnCount } from '../arrow/table.ts';
import { unknownColumn } from '../core/columns.ts';
import type { BuildJob, PartitionInfo } from '../core/contract.ts';
import { Lineage } from '../core/lineage.ts';
import { runPerExecutor } from '../core/per-executor.ts';
import { homeOf } from '../core/placement.ts';
import { deliver } from './files/deliver.ts';
import { listFiles, type Paths } from './files/list.ts';
import { type Extent, extentBytes, type SourceFile } from './files/source.ts';
import { type FileRun, FolderColumns, type FolderOptions } from './folders/folder-columns.ts';
import type { ReadOptions, ReadWarning } from './options.ts';
import { ReadProgress } from './progress.ts';
import type { ReaderDefinition } from './registry.ts';
import type * as readerTasks from './tasks.ts';

type Tasks = typeof readerTasks;

/** Calls a task on the executor that the extents were delivered to. */
export type ReadCall = <Name extends keyof Tasks>(
  task: Name,
  input: Parameters<Tasks[Name]>[0],
) => Promise<Awaited<ReturnType<Tasks[Name]>>>;

/** One call of a reader, on the driver. */
export class Read<Options extends ReadOptions & FolderOptions = ReadOptions & FolderOptions> {
  readonly subject: string;
  readonly files: readonly SourceFile[];
  readonly folders: FolderColumns;
  /** As the reader's schema has validated them. */
  readonly options: Options;
  readonly #driver: Driver;
  /** The result's columns, once `columnsAmong` has found them. */
  #names: readonly string[] = [];

  private constructor(subject: string, folders: FolderColumns, driver: Driver, options: Options) {
    this.subject = subject;
    this.files = folders.files;
    this.#driver = driver;
    this.options = options;
    this.folders = folders;
  }

  /** Validates the options and lists the files. */
  static async open<Options extends ReadOptions & FolderOptions>(
    { name: subject, schema, endings, recursive }: ReaderDefinition<Options>,
    paths: Paths,
    given: unknown,
  ): Promise<Read<Options>> {
    const options = checkOptions(subject, schema, given);
    const warnings: string[] = [];
    const files = await listFiles(subject, paths, { endings, recursive, warn: (problem) => warnings.push(problem) });
    const folders = new FolderColumns(
      subject,
      files,
      'partitionCols' in schema.shape ? options : { partitionCols: false },
    );
    const read = new Read(subject, folders, await driverOf(options.cluster), options);
    for (const problem of [...warnings.sort(), ...folders.warnings]) read.warn(problem);
    return read;
  }

  /** Runs `ask` once for each group of extents, spread over the executors, and returns the answers in order. */
  async inspect<Part extends Extent, Answer>(
    groups: readonly (readonly Part[])[],
    ask: (call: ReadCall, extents: Part[], group: number) => Promise<Answer>,
  ): Promise<Answer[]> {
    const answers: Answer[] = [];
    await this.#driver.recovering(() => {
      const { members } = this.#driver;
      // An executor's first call loads Arrow, so idle executors are warmed up now. A lost one is noticed later.
      const tasks: TaskCaller<Tasks> = this.#driver.tasks('readers');
      for (const { id } of members.slice(groups.length)) tasks.call(id, 'seeFiles', []).catch(() => {});
      return runPerExecutor(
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
    make: (call: ReadCall, extents: Part[], job: BuildJob) => Promise<PartitionInfo>,
  ): Promise<Lineage> {
    const title = `Reading ${this.files.length === 1 ? basename(this.files[0].name) : `${this.files.length} files`}`;
    let progress =
      this.options.verbose === false ? undefined : new ReadProgress(title, extentBytes(groups.flat()), process.stderr);
    try {
      return await Lineage.build(this.#driver, {
        partitions: groups.length,
        build: async (job, ...site) => {
          const info = await this.#on(groups[job.partition], site, (call, extents) => make(call, extents, job));
          progress?.advance(extentBytes(groups[job.partition]));
          return info;
        },
      });
    } finally {
      progress?.close();
      progress = undefined;
    }
  }

  /**
   * Returns the columns to read from the files, given each file's own. Columns are matched by name, and a folder column
   * replaces a stored column of the same name.
   */
  columnsAmong(headers: readonly { readonly file: SourceFile; readonly names: readonly string[] }[]): string[] {
    const all = new Set([...headers.flatMap(({ names }) => names), ...this.folders.names]);
    const ignored = this.folders.ignoredColumnsWarning(all);
    if (ignored) this.warn(ignored);
    const chosen = [...(this.options.columns ?? all)];
    const unknown = chosen.find((name) => !all.has(name));
    if (unknown !== undefined) throw unknownColumn(unknown, [...all], this.subject);
    checkColumnCount(chosen.length);
    const stored = chosen.filter((name) => !this.folders.names.includes(name));
    const named = chosen.filter((name) => this.folders.names.includes(name));
    for (const { file, names, wanted } of [
      ...headers.map((header) => ({ ...header, wanted: stored })),
      ...this.files.map((file) => ({ file, names: this.folders.namesFor(file), wanted: named })),
    ]) {
      const own = new Set(names);
      const lacking = wanted.filter((name) => !own.has(name)).map((name) => `"${name}"`);
      if (lacking.length === 0) continue;
      this.warn(
        `${file.name} lacks ${lacking.slice(0, 10).join(', ')}, which other files have, so its rows get nulls there.`,
      );
      break;
    }
    this.#names = chosen;
    return stored;
  }

  /** Adds the folder columns, given the files behind each partition. Releases `built` if it returns a new node. */
  withFolderColumns(built: Lineage, runs: readonly (readonly FileRun[])[]): Promise<Lineage> {
    return this.folders.addTo(built, runs, this.#names);
  }

  warn(problem: string, details?: Omit<ReadWarning, 'message'>): void {
    const message = `${this.subject}: ${problem}`;
    if (this.options.onWarning) this.options.onWarning({ message, ...details });
    else console.warn(message);
  }

  #on<Part extends Extent, Result>(
    extents: readonly Part[],
    [executorId, options]: [number, CallOptions],
    use: (call: ReadCall, extents: Part[]) => Promise<Result>,
  ): Promise<Result> {
    const tasks: TaskCaller<Tasks> = this.#driver.tasks('readers');
    const call: ReadCall = (task, input) => tasks.call(executorId, task, input, options);
    return deliver({ driver: this.#driver, executorId, options }, extents, (reachable) => use(call, reachable));
  }
}
