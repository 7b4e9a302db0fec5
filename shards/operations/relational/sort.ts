import { z } from 'zod';
import { checkOptions } from '../../../src/options/check.ts';
import { concatTables } from '../../arrow/concat.ts';
import { columnsOf, tableOf } from '../../arrow/table.ts';
import { takeRows } from '../../arrow/take.ts';
import { columnList } from '../../core/columns.ts';
import { Lineage } from '../../core/lineage.ts';
import { partitionsOption } from '../../core/partitioning.ts';
import { builder } from '../../core/remote.ts';
import { inSteps } from '../../core/temporaries.ts';
import { stackPartitions } from '../layout.ts';
import { keyTable, orderBy, queryIndices } from './query.ts';
import { type Ordering, shuffleByHash, shuffleByRange } from './shuffle.ts';

export interface SortOptions {
  /** For all columns, or for each. Default true. */
  readonly ascending?: boolean | readonly boolean[];
}

const sortOptions = z.strictObject({ ascending: z.union([z.boolean(), z.array(z.boolean())]).default(true) });

export const sortPartition = builder<{ ordering: Ordering; dropKeys: boolean }>(
  'sortPartition',
  async (inputs, { ordering: { keys, ascending }, dropKeys }, { context }) => {
    const table = concatTables(inputs);
    const sql = `SELECT rowid::UINTEGER FROM keys ORDER BY ${orderBy(ascending)}, rowid`;
    const [rows] = await queryIndices(context, keyTable(table, keys), sql);
    return takeRows(dropKeys ? tableOf(columnsOf(table).filter(([name]) => !keys.includes(name))) : table, rows);
  },
);

function sort(source: Lineage, ordering: Ordering, partitions: number, dropKeys: boolean): Promise<Lineage> {
  return inSteps([source], async (temporary) =>
    Lineage.build(source.driver, {
      partitions,
      inputs: await shuffleByRange(source, ordering, partitions, temporary),
      build: sortPartition.on(source.driver, () => ({ ordering, dropKeys })),
    }),
  );
}

export function sortValues(
  source: Lineage,
  columns: string | readonly string[],
  options?: SortOptions,
): Promise<Lineage> {
  const keys = columnList(source.schema, columns, 'sortValues');
  const given = checkOptions('sortValues', sortOptions, options).ascending;
  const ascending = Array.isArray(given) ? given : keys.map(() => given);
  if (ascending.length !== keys.length) {
    throw new RangeError(
      `sortValues: "ascending" has ${ascending.length} entries for ${keys.length} distinct columns.`,
    );
  }
  return sort(source, { keys, ascending, splitTies: true }, source.sizes.length, false);
}

/** Sorts by columns of row numbers, and drops them. */
export function restoreOrder(source: Lineage, keys: readonly string[], partitions: number): Promise<Lineage> {
  return sort(source, { keys, ascending: keys.map(() => true), splitTies: true }, partitions, true);
}

export function partitionBy(
  source: Lineage,
  columns: string | readonly string[],
  partitions = source.sizes.length,
): Promise<Lineage> {
  const keys = columnList(source.schema, columns, 'partitionBy');
  checkOptions('partitionBy', z.strictObject({ partitions: partitionsOption }), { partitions });
  return inSteps([source], async (temporary) =>
    Lineage.build(source.driver, {
      partitions,
      inputs: await shuffleByHash(source, { keys }, partitions, temporary),
      build: stackPartitions.on(source.driver, () => undefined),
    }),
  );
}
