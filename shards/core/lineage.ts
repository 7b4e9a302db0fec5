import { Schema } from 'apache-arrow';
import type { CallOptions, Driver, TaskCaller } from '../../src/cluster/contract.ts';
import { decodeTable, encodeSchema } from '../arrow/ipc.ts';
import { unifySchemas } from '../arrow/unify.ts';
import {
  type BuildJob,
  type PartitionInfo,
  type PartitionRef,
  type PreviewRow,
  partitionKey,
  type RowRange,
  type TaskCall,
} from './contract.ts';
import { PartitionCopies } from './copies.ts';
import { runPerExecutor } from './per-executor.ts';
import { homeOf } from './placement.ts';
import { PREVIEW_ROWS } from './preview.ts';
import type * as storeTasks from './tasks.ts';

export interface Input {
  readonly parent: Lineage;
  readonly partition: number;
  readonly rows?: RowRange;
  readonly piece?: number;
  /** The size of the piece. */
  readonly bytes?: number;
}

export interface Recipe {
  readonly partitions: number;
  /** Partition p is built from partition p of each parent. */
  readonly parents?: readonly Lineage[];
  /** Instead of `parents`, for any other dependency. */
  readonly inputs?: (partition: number) => readonly Input[];
  /** Set for a shuffle's output, whose partitions are read one piece at a time, and rebuilt rather than moved. */
  readonly inPieces?: boolean;
  /** Called again for a rebuild, and must then give the same rows in the same order. */
  readonly build: TaskCall<BuildJob, PartitionInfo>;
}

export const REPEATABLE =
  'A transform must give the same rows each time: seed its random numbers, and do not let it read the clock.';

let nodeCount = 0;

/** The size of a row range is estimated from its share of the partition's rows. */
function bytesIn(inputs: readonly Input[]): number {
  return inputs.reduce((total, { parent, partition, rows, bytes }) => {
    const share = rows ? (rows[1] - rows[0]) / Math.max(1, parent.sizes[partition]) : 1;
    return total + (bytes ?? share * parent.byteSizes[partition]);
  }, 0);
}

/**
 * The driver's view of a partitioned table. Its partitions stay on the executors until the node is released and no
 * longer retained. Only the recipe then remains, so that children can rebuild their lost partitions.
 */
export class Lineage {
  readonly driver: Driver;
  readonly id = `shards${nodeCount++}`;
  readonly #recipe: Recipe;
  readonly #parents: readonly Lineage[];
  readonly #copies: PartitionCopies;
  readonly #infos: PartitionInfo[] = [];
  /** Known once every partition has been built. */
  #complete?: { schema: Schema; encoded: Uint8Array; sizes: number[]; byteSizes: number[] };
  #kept = true;
  #retains = 0;
  #readers = 0;
  /** Serialises building, moving and freeing partitions. */
  #queue: Promise<unknown> = Promise.resolve();

  private constructor(driver: Driver, recipe: Recipe) {
    this.driver = driver;
    this.#recipe = recipe;
    this.#parents = [
      ...new Set(this.#all().flatMap((partition) => this.#inputs(partition).map(({ parent }) => parent))),
    ];
    this.#copies = new PartitionCopies(driver, this.id, recipe.partitions, !recipe.inPieces);
  }

  /** Computes every partition now. They stay on the executors until the caller calls `release`. */
  static async build(driver: Driver, recipe: Recipe): Promise<Lineage> {
    const node = new Lineage(driver, recipe);
    if (node.#parents.some((parent) => parent.driver !== driver)) {
      throw new Error('These shards live on different clusters. Pass the same `cluster` option when you create them.');
    }
    const releases = node.#parents.map((parent) => parent.retain());
    try {
      await driver.recovering(() => node.#ensure(node.#all()));
      await node.#unifySchema();
      return node;
    } catch (error) {
      await node.release();
      throw error;
    } finally {
      await Promise.all(releases.map((release) => release()));
    }
  }

  get parents(): readonly Lineage[] {
    return this.#parents;
  }

  get schema(): Schema {
    return this.#complete?.schema ?? new Schema();
  }

  /** Rows in each partition. */
  get sizes(): readonly number[] {
    return this.#complete?.sizes ?? [];
  }

  get byteSizes(): readonly number[] {
    return this.#complete?.byteSizes ?? [];
  }

  get rows(): number {
    return this.sizes.reduce((sum, size) => sum + size, 0);
  }

  get bytes(): number {
    return this.byteSizes.reduce((sum, size) => sum + size, 0);
  }

  get preview(): readonly PreviewRow[] {
    return this.#infos.flatMap(({ preview = [] }) => preview).slice(0, PREVIEW_ROWS);
  }

  keyOf(partition: number): string {
    return partitionKey(this.id, partition);
  }

  derive(build: Recipe['build']): Promise<Lineage> {
    return Lineage.build(this.driver, { partitions: this.#recipe.partitions, parents: [this], build });
  }

  /** Runs a task on each partition's holder, and returns the results in order. A loss retries unfinished tasks only. */
  async map<Result>(call: TaskCall<PartitionRef, Result>, partitions = this.#all()): Promise<Result[]> {
    const results = new Map<number, Result>();
    await this.#whileReading(() =>
      this.driver.recovering(async () => {
        const pending = partitions.filter((partition) => !results.has(partition));
        await this.#ensure(pending);
        await runPerExecutor(
          pending,
          (partition) => this.#copies.ref(partition).holder,
          async (partition, holder, options) => {
            results.set(partition, await call({ key: this.keyOf(partition), partition, holder }, holder, options));
          },
        );
      }),
    );
    return partitions.map((partition) => results.get(partition) as Result);
  }

  /** Moves each partition to the executor that `homeOf` assigns it. Rejects with `ExecutorLostError` after a loss. */
  place(executorIds: readonly number[]): Promise<void> {
    const executorOf = (partition: number): number => homeOf(partition, executorIds);
    return this.#whileReading(() =>
      this.#enqueue(async () => {
        await this.#buildMissing(this.#all(), executorOf);
        await runPerExecutor(this.#all(), executorOf, (partition, id, options) =>
          this.#copies.copy(partition, id, options),
        );
      }),
    );
  }

  /** Keeps the built partitions on the executors until the returned function is called. */
  retain(): () => Promise<void> {
    let held = true;
    this.#retains++;
    return async () => {
      if (held) this.#retains--;
      held = false;
      await this.#freeUnused();
    };
  }

  /** Undoes `release`. */
  keep(): Promise<void> {
    this.#kept = true;
    return this.#whileReading(() => this.driver.recovering(() => this.#ensure(this.#all())));
  }

  /** Frees the partitions as soon as nothing retains or reads them. */
  release(): Promise<void> {
    this.#kept = false;
    return this.#freeUnused();
  }

  #all(): readonly number[] {
    return Array.from({ length: this.#recipe.partitions }, (_, partition) => partition);
  }

  #inputs(partition: number): readonly Input[] {
    const { inputs, parents = [] } = this.#recipe;
    return inputs?.(partition) ?? parents.map((parent) => ({ parent, partition }));
  }

  #enqueue(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }

  async #whileReading(work: () => Promise<void>): Promise<void> {
    this.#readers++;
    try {
      await work();
    } finally {
      this.#readers--;
      await this.#freeUnused();
    }
  }

  async #freeUnused(): Promise<void> {
    if (this.#readers > 0) return;
    await this.#enqueue(async () => {
      if (this.#readers > 0) return;
      await (this.#kept || this.#retains > 0 ? this.#copies.trim() : this.#copies.free());
    });
  }

  #ensure(partitions: readonly number[]): Promise<void> {
    return this.#enqueue(() => {
      const { members } = this.driver;
      return this.#buildMissing(partitions, (partition) => homeOf(partition, members).id);
    });
  }

  async #buildMissing(partitions: readonly number[], executorOf: (partition: number) => number): Promise<void> {
    const missing = partitions.filter((partition) => !this.#copies.isHeld(partition));
    const needed = new Map<Lineage, Set<number>>();
    for (const { parent, partition } of missing.flatMap((partition) => this.#inputs(partition))) {
      needed.set(parent, (needed.get(parent) ?? new Set<number>()).add(partition));
    }
    const buildWith = async ([first, ...others]: [Lineage, Set<number>][]): Promise<void> => {
      if (first === undefined) return runPerExecutor(missing, executorOf, (...site) => this.#buildOne(...site));
      const [parent, wanted] = first;
      await parent.#whileReading(async () => {
        await parent.#ensure([...wanted]);
        await buildWith(others);
      });
    };
    const releases = missing.length > 0 ? this.#sharedAncestors().map((ancestor) => ancestor.retain()) : [];
    try {
      await buildWith([...needed]);
    } finally {
      await Promise.all(releases.map((release) => release()));
    }
  }

  /** The ancestors that a rebuild reaches by several paths. Freeing them after each would take exponential time. */
  #sharedAncestors(): Lineage[] {
    const reached = new Set<Lineage>([this]);
    const shared = new Set<Lineage>();
    for (const node of reached) {
      if (node.#all().every((partition) => node.#copies.isHeld(partition))) continue;
      for (const parent of node.#parents) (reached.has(parent) ? shared : reached).add(parent);
    }
    return [...shared];
  }

  async #buildOne(partition: number, executorId: number, options: CallOptions): Promise<void> {
    const sources = this.#inputs(partition);
    const inputs = sources.map(({ parent, partition: from, rows, piece }) => ({
      ...parent.#copies.ref(from),
      rows,
      piece,
    }));
    const job = { partition, output: this.keyOf(partition), inputs, inputBytes: bytesIn(sources) };
    const info = await this.#recipe.build(job, executorId, options);
    const expected = this.#complete?.sizes[partition] ?? info.rows;
    if (info.rows !== expected) {
      await this.#tasks().call(executorId, 'dropPartitions', [this.keyOf(partition)]);
      throw new Error(
        `Partition ${partition} had ${expected} rows, but has ${info.rows} now that it was computed again. ` +
          REPEATABLE,
      );
    }
    await this.#conform(partition, info, executorId);
    this.#copies.add(partition, executorId);
  }

  /** Each partition infers its own types, so one that is empty, or all null in a column, can differ from the rest. */
  async #unifySchema(): Promise<void> {
    const distinct = new Map(this.#infos.map(({ schema }) => [Buffer.from(schema).toString('latin1'), schema]));
    const schema = unifySchemas([...distinct.values()].map((encoded) => decodeTable(encoded).schema));
    this.#complete = {
      schema,
      encoded: encodeSchema(schema),
      sizes: this.#infos.map(({ rows }) => rows),
      byteSizes: this.#infos.map(({ bytes }) => bytes),
    };
    const differing = this.#all().filter((partition) => this.#differs(this.#infos[partition]));
    await this.map(({ partition }, holder) => this.#conform(partition, this.#infos[partition], holder), differing);
  }

  #differs(info: PartitionInfo): boolean {
    return (
      this.#complete !== undefined &&
      !this.#recipe.inPieces &&
      Buffer.compare(info.schema, this.#complete.encoded) !== 0
    );
  }

  async #conform(partition: number, info: PartitionInfo, holder: number): Promise<void> {
    if (this.#complete === undefined) this.#infos[partition] = info;
    else if (this.#differs(info)) {
      const request = { key: this.keyOf(partition), schema: this.#complete.encoded };
      this.#complete.byteSizes[partition] = await this.#tasks().call(holder, 'conformPartition', request);
    }
  }

  #tasks(): TaskCaller<typeof storeTasks> {
    return this.driver.tasks('shards');
  }
}
