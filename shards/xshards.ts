import type { Schema, Table } from 'apache-arrow';
import { z } from 'zod';
import { type Cluster, driverOf } from '../src/cluster/cluster.ts';
import { shipFunction } from '../src/cluster/functions/ship.ts';
import { checkOptions } from '../src/options/check.ts';
import { type TableData, tableFromData } from './arrow/from-data.ts';
import type { Lineage } from './core/lineage.ts';
import { partitionsOption } from './core/partitioning.ts';
import { repartition } from './operations/layout.ts';
import { firstRows } from './operations/read.ts';
import { randomSplit, type SplitOptions } from './operations/split.ts';
import { transformWith } from './operations/transform.ts';
import { fromTable } from './sources/memory.ts';
import { fromStream, isStream, type StreamData } from './sources/stream.ts';

export interface ShardOptions {
  /** Without it, a local cluster starts on first use. */
  readonly cluster?: Cluster;
  /** The default depends on the data alone. */
  readonly partitions?: number;
}

const shardOptions = z.strictObject({
  cluster: z.custom<Cluster>().optional(),
  partitions: partitionsOption.optional(),
});

const unreachable = new FinalizationRegistry<Lineage>((lineage) => void lineage.release());

/**
 * A table cut into partitions that live on a cluster's executors. Shards never change: an operation computes new ones
 * at once, and its rows come in the same order on any cluster.
 */
export class XShards {
  readonly #lineage: Lineage;

  private constructor(lineage: Lineage) {
    this.#lineage = lineage;
    unreachable.register(this, lineage);
  }

  /**
   * Takes over the builder's hold on the partitions, until the result is garbage collected.
   * @internal
   */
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

  /** @internal */
  get lineage(): Lineage {
    return this.#lineage;
  }

  get schema(): Schema {
    return this.#lineage.schema;
  }

  /** The number of rows. */
  async count(): Promise<number> {
    return this.#lineage.rows;
  }

  /** Brings every row to the driver, in order. */
  collect(): Promise<Table> {
    return firstRows(this.#lineage, this.#lineage.rows);
  }

  /** Replaces each partition that has rows by what `fn` makes of it, on the executors. */
  async transformShard<Args extends unknown[]>(
    fn: (table: Table, ...args: Args) => TableData | Promise<TableData>,
    ...args: Args
  ): Promise<XShards> {
    const shipped = shipFunction(fn, 'transformShard', args);
    return new XShards(await transformWith(this.#lineage, { kind: 'transformShard' }, shipped));
  }

  /** Cuts the rows, in their order, into partitions of equal size. */
  async repartition(partitions: number): Promise<XShards> {
    checkOptions('repartition', shardOptions.required({ partitions: true }), { partitions });
    return new XShards(await repartition(this.#lineage, partitions));
  }

  /** Divides the rows at random, in the proportions of `weights`. Each part keeps the rows' order. */
  async randomSplit(weights: readonly number[], options?: SplitOptions): Promise<XShards[]> {
    return (await randomSplit(this.#lineage, weights, options)).map(XShards.wrap);
  }
}
