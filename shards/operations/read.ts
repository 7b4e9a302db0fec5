/** Operations that bring rows to the driver. */
import type { Table } from 'apache-arrow';
import { concatTables } from '../arrow/concat.ts';
import { decodeTable, emptyTable } from '../arrow/ipc.ts';
import { sliceRows } from '../arrow/take.ts';
import type { RowRange } from '../core/contract.ts';
import type { Lineage } from '../core/lineage.ts';
import type { fetchPartition } from '../core/partition.ts';
import { offsetsOf, overlaps } from '../core/partitioning.ts';

async function fetchParts(source: Lineage, parts: { partition: number; rows: RowRange }[]): Promise<Table[]> {
  const tasks = source.driver.tasks<{ fetchPartition: typeof fetchPartition }>('shards');
  const ranges = new Map(parts.map(({ partition, rows }) => [partition, rows]));
  return source.map(
    async (ref, holder, options) =>
      decodeTable(await tasks.call(holder, 'fetchPartition', { ...ref, rows: ranges.get(ref.partition) }, options)),
    [...ranges.keys()],
  );
}

/** The first rows, as one table of one chunk. */
export async function firstRows(source: Lineage, count: number): Promise<Table> {
  if (count === 0 || source.rows === 0) return emptyTable(source.schema);
  return concatTables(await fetchParts(source, overlaps(offsetsOf(source.sizes), [0, count])));
}

/** Holds one partition on the driver at a time. Without a size, each partition that has rows is one batch. */
export async function* batchesOf(source: Lineage, batchSize?: number): AsyncGenerator<Table> {
  const release = source.retain();
  try {
    let pending: Table[] = [];
    let pendingRows = 0;
    for (const [partition, size] of source.sizes.entries()) {
      if (size === 0) continue;
      const [table] = await fetchParts(source, [{ partition, rows: [0, size] }]);
      for (let from = 0; from < size; ) {
        const to = Math.min(size, from + (batchSize ?? size) - pendingRows);
        pending.push(sliceRows(table, from, to));
        pendingRows += to - from;
        from = to;
        if (pendingRows < (batchSize ?? size)) continue;
        yield concatTables(pending);
        [pending, pendingRows] = [[], 0];
      }
    }
    if (pendingRows > 0) yield concatTables(pending);
  } finally {
    await release();
  }
}
