import { inspect } from 'node:util';
import type { DataType, Schema, Table } from 'apache-arrow';
import { z } from 'zod';
import { type BaseCluster, driverOf } from '../src/cluster/base-cluster.ts';
import { shipAtCall } from '../src/cluster/functions/ship.ts';
import { checkOptions } from '../src/options/check.ts';
import { type TableData, tableFromData } from './arrow/from-data.ts';
import { recordsOf } from './arrow/values.ts';
import type { Lineage } from './core/lineage.ts';
import { partitionsOption, USUAL_MINIMUM } from './core/partitioning.ts';
import { printedTable } from './core/preview.ts';
import { drop, rename, select } from './operations/columns.ts';
import { locateDanfo } from './operations/danfo.ts';
import { type ColumnSummary, describe } from './operations/describe.ts';
import { repartition, union, zip } from './operations/layout.ts';
import { dropNullColumns, dropNulls, fillNulls, nullCounts } from './operations/nulls.ts';
import { batchesOf, firstRows } from './operations/read.ts';
import { dropDuplicates } from './operations/relational/duplicates.ts';
import { type Aggregate, type GroupOptions, groupBy, unique } from './operations/relational/group.ts';
import { type MergeOptions, merge } from './operations/relational/merge.ts';
import { partitionBy, type SortOptions, sortValues } from './operations/relational/sort.ts';
import { type SampleOptions, sample } from './operations/sample.ts';
import { randomSplit, type SplitOptions } from './operations/split.ts';
import { type SqlOptions, transformSql } from './operations/sql/transform-sql.ts';
import { splitByTime, type TimeSplitOptions } from './operations/time/split.ts';
import { type WindowOptions, windows } from './operations/time/windows.ts';
import { transformWith } from './operations/transform.ts';
import { generate } from './sources/generate.ts';
import { fromTable } from './sources/memory.ts';
import { fromStream, isStream, type StreamData } from './sources/stream.ts';
import { type WriteCsvOptions, type WriteOptions, writeArrow, writeCsv, writeParquet } from './writers/write.ts';

export interface ShardOptions {
  /** Without it, a local cluster starts on first use. */
  readonly cluster?: BaseCluster;
  /** The default depends on the data alone. */
  readonly partitions?: number;
}

/** A row's cells by column. Their types are known only at run time, unless a function declares them. */
export type Row = Record<string, DataType['TValue']>;

type Columns = string | readonly string[];

const shardOptions = z.strictObject({
  cluster: z.custom<BaseCluster>().optional(),
  partitions: partitionsOption.optional(),
});

const unreachable = new FinalizationRegistry<Lineage>((lineage) => void lineage.release());

/**
 * A table whose partitions live on a cluster's executors. Shards are immutable: each operation eagerly computes new
 * ones, whose rows come in the same order on any cluster.
 */
export class XShards {
  readonly #lineage: Lineage;

  private constructor(lineage: Lineage) {
    this.#lineage = lineage;
    unreachable.register(this, lineage);
  }

  /** Takes ownership of the partitions, and releases them when the result is garbage collected. @internal */
  static wrap(lineage: Lineage): XShards {
    return new XShards(lineage);
  }

  /** Distributes rows, columns, an Arrow table, a danfo DataFrame, a `tf.data.Dataset` or an (async) iterable. */
  static async from(data: TableData | StreamData, options?: ShardOptions): Promise<XShards> {
    const { cluster, partitions } = checkOptions('XShards.from', shardOptions, options);
    if (isStream(data)) return new XShards(await fromStream(await driverOf(cluster), data, partitions));
    const table = tableFromData(data, 'XShards.from');
    return new XShards(await fromTable(await driverOf(cluster), table, partitions));
  }

  /** Makes each partition on an executor. There are 8 unless the options say otherwise. */
  static async generate(
    fn: (partition: number, partitions: number) => TableData | Promise<TableData>,
    options?: ShardOptions,
  ): Promise<XShards> {
    const { cluster, partitions = USUAL_MINIMUM } = checkOptions('XShards.generate', shardOptions, options);
    const shipped = await shipAtCall(fn, 'XShards.generate');
    return new XShards(await generate(await driverOf(cluster), shipped, partitions));
  }

  /** @internal */
  get lineage(): Lineage {
    return this.#lineage;
  }

  get schema(): Schema {
    return this.#lineage.schema;
  }

  /** The number of rows in each partition. */
  get partitionSizes(): number[] {
    return [...this.#lineage.sizes];
  }

  /** The number of rows. */
  async count(): Promise<number> {
    return this.#lineage.rows;
  }

  /** Brings every row to the driver, in order. */
  collect(): Promise<Table> {
    return firstRows(this.#lineage, this.#lineage.rows);
  }

  /** The first rows, as plain objects. */
  async head(count = 5): Promise<Row[]> {
    checkOptions('head', z.strictObject({ count: z.int().min(0) }), { count });
    return recordsOf(await firstRows(this.#lineage, count));
  }

  /** The rows in order, in tables of `size` rows (the last may be shorter). Without a size, one per partition. */
  batches(size?: number): AsyncGenerator<Table> {
    checkOptions('batches', z.strictObject({ size: z.int().min(1).optional() }), { size });
    return batchesOf(this.#lineage, size);
  }

  [Symbol.asyncIterator](): AsyncGenerator<Table> {
    return this.batches();
  }

  /** The columns and first rows, as a text table. `console.log` prints the same. */
  toString(): string {
    return printedTable(this.schema, this.#lineage.sizes, this.#lineage.preview);
  }

  /** @internal */
  [inspect.custom](): string {
    return this.toString();
  }

  /** Frees the partitions now. The shards stay usable: each later use computes them again. */
  async uncache(): Promise<this> {
    await this.#lineage.release();
    return this;
  }

  /** Undoes `uncache`. New shards are cached already. */
  async cache(): Promise<this> {
    await this.#lineage.keep();
    return this;
  }

  /** Replaces each non-empty partition with the result of `fn`, which runs on the executors. */
  async transformShard<Args extends unknown[]>(
    fn: (table: Table, ...args: Args) => TableData | Promise<TableData>,
    ...args: Args
  ): Promise<XShards> {
    const shipped = await shipAtCall(fn, 'transformShard', args);
    return new XShards(await transformWith(this.#lineage, { kind: 'transformShard' }, shipped));
  }

  /** Like `transformShard`, but `fn` gets a `DataFrame` of the package `danfojs-node`. */
  async transformDataFrame<Args extends unknown[], Frame = Row>(
    fn: (frame: Frame, ...args: Args) => TableData | Promise<TableData>,
    ...args: Args
  ): Promise<XShards> {
    const shipped = await shipAtCall(fn, 'transformDataFrame', args);
    locateDanfo(shipped.file);
    return new XShards(await transformWith(this.#lineage, { kind: 'transformDataFrame' }, shipped));
  }

  /**
   * Runs DuckDB's SQL on each partition, as the table `shard`. A query that would give other rows on the whole table
   * is refused.
   */
  async transformSql(query: string, options?: SqlOptions): Promise<XShards> {
    return new XShards(await transformSql(this.#lineage, query, options));
  }

  /** Keeps the rows for which `fn` gives a truthy value. */
  async filter<Args extends unknown[], Cells = Row>(
    fn: (row: Cells, ...args: Args) => unknown,
    ...args: Args
  ): Promise<XShards> {
    return new XShards(await transformWith(this.#lineage, { kind: 'filter' }, await shipAtCall(fn, 'filter', args)));
  }

  /** Adds or replaces a column, with the value that `fn` gives for each row. */
  async withColumn<Args extends unknown[], Cells = Row>(
    name: string,
    fn: (row: Cells, ...args: Args) => unknown,
    ...args: Args
  ): Promise<XShards> {
    checkOptions('withColumn', z.strictObject({ name: z.string() }), { name });
    const shipped = await shipAtCall(fn, 'withColumn', args);
    return new XShards(await transformWith(this.#lineage, { kind: 'withColumn', name }, shipped));
  }

  /** Keeps these columns, in this order. */
  async select(...columns: Columns[]): Promise<XShards> {
    return new XShards(await select(this.#lineage, columns.flat()));
  }

  async drop(...columns: Columns[]): Promise<XShards> {
    return new XShards(await drop(this.#lineage, columns.flat()));
  }

  /** `names` maps old names to new ones. */
  async rename(names: Readonly<Record<string, string>>): Promise<XShards> {
    return new XShards(await rename(this.#lineage, names));
  }

  /** The number of missing values, null or NaN, in each column. */
  nullCounts(): Promise<Record<string, number>> {
    return nullCounts(this.#lineage);
  }

  /** Drops the rows that have a missing value in one of these columns. Default: all columns. */
  async dropNulls(...columns: Columns[]): Promise<XShards> {
    return new XShards(await dropNulls(this.#lineage, columns.length > 0 ? columns.flat() : undefined));
  }

  /** Drops the columns that have a missing value. */
  async dropNullColumns(): Promise<XShards> {
    return new XShards(await dropNullColumns(this.#lineage));
  }

  /** Replaces the missing values of each named column. */
  async fillNulls(values: Readonly<Record<string, unknown>>): Promise<XShards> {
    return new XShards(await fillNulls(this.#lineage, values));
  }

  /** Statistics of these columns, or of all numeric ones. */
  describe(...columns: Columns[]): Promise<Record<string, ColumnSummary>> {
    return describe(this.#lineage, columns.length > 0 ? columns.flat() : undefined);
  }

  /** A column's distinct values, sorted, with `null` last. */
  async unique(column: string): Promise<Row[string][]> {
    return unique(this.#lineage, column);
  }

  /** Keeps the first of the rows that are equal in these columns. Default: all columns. */
  async dropDuplicates(...columns: Columns[]): Promise<XShards> {
    return new XShards(await dropDuplicates(this.#lineage, columns.length > 0 ? columns.flat() : undefined));
  }

  /** A stable sort, with nulls last. */
  async sortValues(columns: Columns, options?: SortOptions): Promise<XShards> {
    return new XShards(await sortValues(this.#lineage, columns, options));
  }

  /** One row for each distinct key, sorted by key, with a column for each aggregate. By default that is `count`. */
  async groupBy(
    keys: Columns,
    aggregates?: Readonly<Record<string, Aggregate>>,
    options?: GroupOptions,
  ): Promise<XShards> {
    return new XShards(await groupBy(this.#lineage, keys, aggregates, options));
  }

  /** Joins as SQL does: a null key matches nothing. Rows keep the left side's order, or the right's in a right join. */
  async merge(right: XShards, options?: MergeOptions): Promise<XShards> {
    return new XShards(await merge(this.#lineage, lineageOf(right, 'merge'), options));
  }

  /** Appends the rows of others, with columns matched by name. */
  async union(...others: XShards[]): Promise<XShards> {
    return new XShards(await union([this, ...others].map((shards) => lineageOf(shards, 'union'))));
  }

  /** Appends the columns of `other`, which must have as many rows but may be partitioned differently. */
  async zip(other: XShards): Promise<XShards> {
    return new XShards(await zip(this.#lineage, lineageOf(other, 'zip')));
  }

  /** Puts rows with equal keys into one partition. */
  async partitionBy(keys: Columns, partitions?: number): Promise<XShards> {
    return new XShards(await partitionBy(this.#lineage, keys, partitions));
  }

  /** A random part of the rows, in their order. */
  async sample(fraction: number, options?: SampleOptions): Promise<XShards> {
    return new XShards(await sample(this.#lineage, fraction, options));
  }

  /** Cuts the rows, in their order, into partitions of equal size. */
  async repartition(partitions: number): Promise<XShards> {
    checkOptions('repartition', z.strictObject({ partitions: partitionsOption }), { partitions });
    return new XShards(await repartition(this.#lineage, partitions));
  }

  /** Divides the rows at random, in the proportions of `weights`. Each part keeps the rows' order. */
  async randomSplit(weights: readonly number[], options?: SplitOptions): Promise<XShards[]> {
    return (await randomSplit(this.#lineage, weights, options)).map(XShards.wrap);
  }

  /** Divides the rows into consecutive periods, earliest first. Each part keeps the rows' order. */
  async splitByTime(column: string, options: TimeSplitOptions): Promise<XShards[]> {
    return (await splitByTime(this.#lineage, column, options)).map(XShards.wrap);
  }

  /** One row for each run of consecutive rows of a series, with the tensors `past` and `future`. */
  async windows(options: WindowOptions): Promise<XShards> {
    return new XShards(await windows(this.#lineage, options));
  }

  /**
   * Writes CSV, or TSV or gzip according to the extension. Every writer replaces the target only once it is complete.
   */
  writeCsv(path: string | URL, options?: WriteCsvOptions): Promise<void> {
    return writeCsv(this.#lineage, path, options);
  }

  writeParquet(path: string | URL, options?: WriteOptions): Promise<void> {
    return writeParquet(this.#lineage, path, options);
  }

  /** Writes the Arrow IPC file format, also known as Feather 2. */
  writeArrow(path: string | URL, options?: WriteOptions): Promise<void> {
    return writeArrow(this.#lineage, path, options);
  }
}

function lineageOf(shards: unknown, subject: string): Lineage {
  if (shards instanceof XShards) return shards.lineage;
  const hint = shards instanceof Promise ? 'This is a promise: await it first.' : 'Make some with XShards.from.';
  throw new TypeError(`${subject}: the argument must be XShards. ${hint}`);
}
